// A warp multiplies 16 of an expert's weight rows by one row of activations, 512 bytes of weights in a turn.
//
// A turn has eight chunks of 64 bytes, and lane l loads the 16 bytes number l % 4 of each, for the rows l / 4 of the
// upper and the lower eight. The tensor cores' eight columns hold the activations of the eight chunks, so a lane loads
// only those that meet the turn's 16 bytes number l. Of a chunk's product, only the column of that chunk is kept.
#pragma once
#include <warpfuse/ptx/mma.cuh>
#include <warpfuse/warp.cuh>

#include "formats.cuh"

namespace warpfuse::moe {

constexpr int kTurnChunks = 8;
constexpr int kTurnBytes = 512;

// Where a turn lies. `rows` are this lane's upper and lower one.
struct TurnPlace {
  int expert;
  int rows[2];
  int firstByte;
  int rowBytes;

  // Of the weights at some offset in the turn. Past a row's end it is that of its last ones, which meet zeros.
  template <class Format>
  __device__ int depthAt(int offset) const {
    return min(firstByte + offset, rowBytes - 16) / 16 * 8 * Format::kParts;
  }
};

// How a turn's operands reach the tensor cores: as BF16, with the scales in the weights.
template <class Format>
struct Widening {
  using Element = bfloat16;
  typename Format::Factor factors[kTurnChunks][2];

  __device__ Widening(const Format& weight, const TurnPlace& at) {
#pragma unroll
    for (int i = 0; i < 2 * kTurnChunks; ++i)
      factors[i / 2][i % 2] =
          weight.load(at.expert, at.rows[i % 2], at.depthAt<Format>(i / 2 * 64 + threadIdx.x % 4 * 16));
  }

  __device__ void convert(Words (&)[Format::kParts]) {}

  __device__ Words widen(const Format& weight, const Words& codes, int chunk, int half, int part) const {
    return weight.widen(codes, part, factors[chunk][half]);
  }

  __device__ float finish(float sum, int) const { return sum; }
};

// FP8 becomes FP16 in a sixth of the instructions. So the activations do too, exactly, after a power of two has brought
// the turn's largest near FP16's. A lane keeps the sums of 128 values, and so needs one scale for each row.
template <>
struct Widening<Fp8Weights> {
  using Element = float16;
  float scales[2];
  float inverse;

  __device__ Widening(const Fp8Weights& weight, const TurnPlace& at) {
    for (int half = 0; half < 2; ++half)
      scales[half] = weight.load(at.expert, at.rows[half], at.depthAt<Fp8Weights>(threadIdx.x % 4 * 128));
  }

  __device__ void convert(Words (&x)[2]) {
    uint32_t exponents = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) exponents = __vmaxu2(exponents, x[i / 4][i % 4] & 0x7f807f80);
    const uint32_t exponent = max(__reduce_max_sync(~0u, max(exponents >> 16, exponents & 0xffff)) >> 7, 16u);
    const float factor = __uint_as_float((2 * 127 + 14 - exponent) << 23);
    inverse = __uint_as_float((exponent - 14) << 23);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float2 pair = unpackPair<bfloat16>(x[i / 4][i % 4]);
      x[i / 4][i % 4] = packPair<float16>(pair.x * factor, pair.y * factor);
    }
  }

  __device__ Words widen(const Fp8Weights&, const Words& codes, int, int, int part) const {
    const uint2 first = widenE4m3<float16>(codes[2 * part]);
    const uint2 second = widenE4m3<float16>(codes[2 * part + 1]);
    return {first.x, first.y, second.x, second.y};
  }

  __device__ float finish(float sum, int half) const { return __fmul_rn(__fmul_rn(sum, scales[half]), inverse); }
};

template <class Format>
struct PairProduct {
  Format weight;
  View<const float, 2> rowScales;  // By expert and weight row. They multiply the sums, and may be null.
  int32_t rowBytes;                // A multiple of 16.
  WARPFUSE_FIELDS(weight, rowScales, rowBytes)

  // For a warp: `count` rows from `first`, into L2. Rows with gaps between them are left out.
  __device__ void prefetch(int expert, int first, int count) const {
    const int lane = threadIdx.x % 32;
    const bool areDense = weight.codes.strides[1] * sizeof *weight.codes.data == rowBytes;
    if (lane < count) weight.prefetchScales(expert, first + lane);
    if (lane == 0 && areDense) ptx::prefetchToL2(weight.codes.at(expert, first), count * rowBytes);
  }

  // The sums of this lane's two rows, over every `turnStep`th turn.
  __device__ float2 multiply(int expert, int2 rows, const bfloat16* input, int firstTurn, int turnStep) const {
    float2 sums = {};
#pragma unroll 1
    for (int first = firstTurn * kTurnBytes; first < rowBytes; first += turnStep * kTurnBytes)
      addTurn(sums, {expert, {rows.x, rows.y}, first, rowBytes}, input);
    if (rowScales.data) sums = {sums.x * *rowScales.at(expert, rows.x), sums.y * *rowScales.at(expert, rows.y)};
    return {warpSum<4>(sums.x), warpSum<4>(sums.y)};
  }

 private:
  __device__ void addTurn(float2& sums, const TurnPlace& at, const bfloat16* input) const {
    const int lane = threadIdx.x % 32;
    Words x[Format::kParts] = {};
    if (at.firstByte + 16 * lane < rowBytes) {
#pragma unroll
      for (int part = 0; part < Format::kParts; ++part)
        x[part] = reinterpret_cast<const Words*>(input)[(at.firstByte / 16 + lane) * Format::kParts + part];
    }
    Widening<Format> widening(weight, at);
    const int offset = at.firstByte + lane % 4 * 16;
    const char* const from[] = {reinterpret_cast<const char*>(weight.codes.at(at.expert, at.rows[0])) + offset,
                                reinterpret_cast<const char*>(weight.codes.at(at.expert, at.rows[1])) + offset};
    const int left = rowBytes - offset;
    Words codes[kTurnChunks][2] = {};
#pragma unroll
    for (int i = 0; i < 2 * kTurnChunks; ++i) {
      if (i / 2 * 64 >= left) continue;
      const uint4 words = __ldcs(reinterpret_cast<const uint4*>(from[i % 2] + i / 2 * 64));
      codes[i / 2][i % 2] = {words.x, words.y, words.z, words.w};
    }
    __syncwarp();  // Keeps every load ahead of the first product.

    widening.convert(x);
    float2 own = {};
#pragma unroll
    for (int chunk = 0; chunk < kTurnChunks; ++chunk) {
      float run[4] = {};
#pragma unroll
      for (int part = 0; part < Format::kParts; ++part) {
        const Words upper = widening.widen(weight, codes[chunk][0], chunk, 0, part);
        const Words lower = widening.widen(weight, codes[chunk][1], chunk, 1, part);
#pragma unroll
        for (int word = 0; word < 4; word += 2) {
          const uint32_t weights[] = {upper[word], lower[word], upper[word + 1], lower[word + 1]};
          ptx::multiply<typename Widening<Format>::Element>(run, weights, x[part][word], x[part][word + 1]);
        }
      }
      if (lane % 4 == chunk / 2) own = {own.x + run[chunk % 2], own.y + run[2 + chunk % 2]};
    }
    sums = {sums.x + widening.finish(own.x, 0), sums.y + widening.finish(own.y, 1)};
  }
};

}  // namespace warpfuse::moe
