// What a warp does in both programs: it multiplies some of an expert's weight rows by the rows of a tile's pairs.
//
// The weights are the tensor cores' 16-row operand, and each group of eight pairs is the 8-column one. Depth goes by in
// chunks of 64 bytes of weights. A sum does not care in which order its terms come, so lane l takes the 16 bytes
// number l % 4 of a chunk, and the activations that meet them, and feeds both to the places that are its own.
//
// The weight rows come in two halves. With SwiGLU they are the gate and up rows of the same result columns; without,
// the second half follows the first.
#pragma once
#include <warpfuse/ptx/math.cuh>
#include <warpfuse/ptx/mma.cuh>

#include "formats.cuh"

namespace warpfuse::moe {

constexpr int kChunkBytes = 64;

template <class Format>
struct ProductParams {
  Tiling tiling;
  View<const bfloat16, 2> in;  // A row for each token, or for each pair.
  Format weight;
  View<const float, 2> rowScales;  // By expert and weight row. They multiply the sums, and may be null.
  View<bfloat16, 2> out;           // A row for each pair.
  int32_t pairsPerRow;             // Of `in`.
  int32_t columns;                 // Of `out`; a multiple of 8.
  int32_t rowBytes;                // Of `weight`; a multiple of 16.
  uint32_t blocksPerTile;
  bool isSwiglu;
  WARPFUSE_FIELDS(tiling, in, weight, rowScales, out, pairsPerRow, columns, rowBytes, blocksPerTile, isSwiglu)

  // Places past the tile's end repeat its last pair; their results are not stored.
  __device__ const char* inputRow(const Tile& tile, const int* members, int place) const {
    return reinterpret_cast<const char*>(in.at(members[min(place, tile.count - 1)] / pairsPerRow));
  }
};

// In each half, lane l has `Rows` neighbouring weight rows, the (l / 4)th such run. `Groups` counts groups of pairs.
template <class Format, int Rows, int Groups>
class WarpProduct {
 public:
  using Codes = Words[2][Rows];
  using Factors = typename Format::Factor[2][Format::kHasFactorForEachRow ? Rows : 1];

  // `sums[half][row / 2][group][row % 2 * 2 + i]` belongs to the pair at place `8 * group + l % 4 * 2 + i`.
  float sums[2][Rows / 2][Groups][4] = {};

  // `strip` numbers the runs of result columns that one warp covers.
  __device__ WarpProduct(const ProductParams<Format>& p, int expert, int strip)
      : p_(p), expert_(expert), firstColumn_(strip * (p.isSwiglu ? 8 : 16) * Rows + threadIdx.x % 32 / 4 * Rows) {}

  // Where this lane's bytes of a chunk lie in a weight row. They are all before `rowBytes`, or all past it.
  static __device__ int offsetIn(int chunk) { return chunk * kChunkBytes + threadIdx.x % 4 * 16; }

  __device__ const char* weightRow(int half, int row) const {
    return reinterpret_cast<const char*>(p_.weight.codes.at(expert_, firstRow(half) + row));
  }

  // Past a row's end they are its last ones, and meet zeros.
  __device__ void loadFactors(Factors& factors, int chunk) const {
    constexpr int kEach = std::extent_v<Factors, 1>;
    const int depth = min(offsetIn(chunk), p_.rowBytes - 16) / 16 * 8 * Format::kParts;
#pragma unroll
    for (int i = 0; i < 2 * kEach; ++i)
      factors[i / kEach][i % kEach] = p_.weight.load(expert_, firstRow(i / kEach) + i % kEach, depth);
  }

  // `activations(group, part)` gives this lane's eight values of the pair at place `8 * group + l / 4`.
  template <class Activations>
  __device__ void accumulate(const Codes& codes, const Factors& factors, Activations activations) {
#pragma unroll
    for (int part = 0; part < Format::kParts; ++part) {
      Words wide[2][Rows];
#pragma unroll
      for (int i = 0; i < 2 * Rows; ++i) {
        const auto& factor = factors[i / Rows][i % std::extent_v<Factors, 1>];
        wide[i / Rows][i % Rows] = p_.weight.widen(codes[i / Rows][i % Rows], part, factor);
      }
#pragma unroll
      for (int group = 0; group < Groups; ++group) {
        const Words x = activations(group, part);
#pragma unroll
        for (int word = 0; word < 4; word += 2) {
#pragma unroll
          for (int i = 0; i < 2 * Rows; i += 2) {
            const Words& upper = wide[i / Rows][i % Rows];
            const Words& lower = wide[i / Rows][i % Rows + 1];
            const uint32_t weights[] = {upper[word], lower[word], upper[word + 1], lower[word + 1]};
            ptx::multiply<bfloat16>(sums[i / Rows][i % Rows / 2][group], weights, x[word], x[word + 1]);
          }
        }
      }
    }
  }

  __device__ void store(const Tile& tile, const int* members) const {
    float rowScales[2][Rows];
#pragma unroll
    for (int i = 0; i < 2 * Rows; ++i)
      rowScales[i / Rows][i % Rows] =
          p_.rowScales.data ? *p_.rowScales.at(expert_, firstRow(i / Rows) + i % Rows) : 1.0f;
#pragma unroll
    for (int i = 0; i < 2 * Groups; ++i) {
      const int place = i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
      if (place >= tile.count) continue;
      bfloat16* out = p_.out.at(members[place]);
      auto sumOf = [&](int half, int row) {
        return __fmul_rn(sums[half][row / 2][i / 2][row % 2 * 2 + i % 2], rowScales[half][row]);
      };
      if (p_.isSwiglu) {
        storeRun(out, columnOf(0), [&](int row) { return __fmul_rn(ptx::silu(sumOf(0, row)), sumOf(1, row)); });
      } else {
        storeRun(out, columnOf(0), [&](int row) { return sumOf(0, row); });
        storeRun(out, columnOf(1), [&](int row) { return sumOf(1, row); });
      }
    }
  }

 private:
  __device__ int columnOf(int half) const { return firstColumn_ + (p_.isSwiglu ? 0 : half * 8 * Rows); }

  // Columns past the end repeat the last ones; their results are not stored.
  __device__ int firstRow(int half) const {
    return min(columnOf(half), p_.columns - Rows) + (p_.isSwiglu ? half * p_.columns : 0);
  }

  template <class Values>
  __device__ void storeRun(bfloat16* out, int column, Values valueOf) const {
    Vector<uint32_t, Rows / 2> packed;
#pragma unroll
    for (int i = 0; i < Rows / 2; ++i) packed[i] = packPair<bfloat16>(valueOf(2 * i), valueOf(2 * i + 1));
    if (column < p_.columns) *reinterpret_cast<decltype(packed)*>(out + column) = packed;
  }

  const ProductParams<Format>& p_;
  const int expert_;
  const int firstColumn_;
};

}  // namespace warpfuse::moe
