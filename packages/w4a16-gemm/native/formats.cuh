// A packed weight, and how its codes widen to the activations' type `T`. All programs get the same weights from these.
//
// A format reads a chunk's `StoredScales`, and turns them into its factors: two values of `T` in one register. With
// those, `widen` makes a pair of weights from a word of the chunk. Sums must be multiplied by `kSumScale`.
#pragma once
#include <warpfuse/e4m3.cuh>
#include <warpfuse/gemm/epilogue.cuh>
#include <warpfuse/ptx/cache.cuh>

#include "chunk.cuh"

namespace warpfuse::w4 {

// Hides how a value was made, so that the compiler keeps it in a register and does not work it out again at each use.
__device__ inline int kept(int value) {
  asm("" : "+r"(value));
  return value;
}

template <class T>
__device__ const T* kept(const T* address) {
  asm("" : "+l"(address));
  return address;
}

// One multiply-add for each row.
template <class T>
__device__ const T* inRow(const T* inFirstRow, uint32_t row, uint32_t rowBytes) {
  const char* address = reinterpret_cast<const char*>(kept(inFirstRow)) + uint64_t(row) * rowBytes;
  __builtin_assume(__isGlobal(address));
  return reinterpret_cast<const T*>(address);
}

// Every row is dense, and those of `codes` are aligned to 16 bytes.
struct Weight {
  const uint8_t* codes;
  const uint8_t* scales;
  const uint8_t* zeros;  // May be null.
  uint32_t codeStride;   // In bytes, like the next two.
  uint32_t scaleStride;
  uint32_t zeroStride;
  int32_t chunks;      // Of a row.
  int32_t groupShift;  // A group has 16 << groupShift columns.
  DType scaleType;
  int32_t upRows;  // With SwiGLU, the gate rows that precede up's.
  WARPFUSE_FIELDS(codes, scales, zeros, codeStride, scaleStride, zeroStride, chunks, groupShift, scaleType, upRows)

  // The weight row at `index` in a half of the tile that starts at `firstColumn`. Rows past the end repeat the last.
  __device__ uint32_t rowOf(const Epilogue& epilogue, int firstColumn, int halfRows, int half, int index) const {
    return min(firstColumn + epilogue.halfStart(half, halfRows) + index, epilogue.columns - 1) + half * upRows;
  }

  __device__ const Chunk* chunkAt(uint32_t row, uint32_t chunk) const {
    return inRow(reinterpret_cast<const Chunk*>(codes) + chunk, row, codeStride);
  }

  __device__ uint32_t groupOf(int chunk, int sixteen = 0) const {
    return uint32_t(2 * min(chunk, chunks - 1) + sixteen) >> groupShift;
  }

  template <class Scale>
  __device__ const Scale* scaleAt(uint32_t row, uint32_t group) const {
    return inRow(reinterpret_cast<const Scale*>(scales) + group, row, scaleStride);
  }

  __device__ const uint8_t* zeroAt(uint32_t row, uint32_t group) const { return inRow(zeros + group, row, zeroStride); }

  // Up to `bytes` of a row's codes from `chunk` on. Only Hopper heeds it.
  __device__ void prefetchCodes(uint32_t row, int chunk, int bytes) const {
    if (bytes > 0) ptx::prefetchToL2(chunkAt(row, chunk), min(bytes, int(sizeof(Chunk)) * (chunks - chunk)));
  }

  template <class Format>
  __device__ void prefetchScales(uint32_t row, int firstChunk, int endChunk) const {
    using Scale = typename Format::Scale;
    constexpr uint32_t kApart = 64 / sizeof(Scale);
    const uint32_t last = groupOf(endChunk - 1, 1);
#pragma unroll 1
    for (uint32_t group = groupOf(firstChunk); group < last + kApart; group += kApart) {
      ptx::prefetchLinesToL2<1>(scaleAt<Scale>(row, min(group, last)));
      if (zeros) ptx::prefetchLinesToL2<1>(zeroAt(row, min(group, last)));
    }
  }
};

// Just loaded, so that nothing waits for them yet.
struct StoredScales {
  uint32_t first;
  uint32_t second;
};

template <class T>
struct Pairs {
  static constexpr bool kIsBfloat16 = std::is_same_v<T, bfloat16>;
  static constexpr float kSumScale = 1;
  using Pair = std::conditional_t<kIsBfloat16, __nv_bfloat162, __half2>;

  static __device__ Pair pairOf(uint32_t bits) { return reinterpret_cast<Pair&>(bits); }
  static __device__ uint32_t bitsOf(Pair pair) { return reinterpret_cast<uint32_t&>(pair); }

  // Costs nothing: arithmetic on pairs can repeat either half of an operand.
  static __device__ Pair twice(uint32_t bits, int half) {
    const T value = half ? pairOf(bits).y : pairOf(bits).x;
    return {value, value};
  }
};

// (code - zero) * scale. A code in the low bits of 128 (BF16) or 1024 (FP16) adds itself to that number. The factors
// are the same number plus the zero point, and the scale.
template <class T>
struct Int4 : Pairs<T> {
  using Element = T;
  using Scale = uint16_t;
  using P = Pairs<T>;
  static constexpr uint32_t kBase = P::kIsBfloat16 ? 0x4300 : 0x6400;

  static __device__ StoredScales load(const Weight& weight, uint32_t row, int chunk) {
    const uint32_t group = weight.groupOf(chunk);
    return {*weight.scaleAt<Scale>(row, group), weight.zeros ? *weight.zeroAt(row, group) : 8u};
  }

  static __device__ uint32_t factorsOf(const Weight& weight, StoredScales stored) {
    using Other = std::conditional_t<P::kIsBfloat16, float16, bfloat16>;
    const bool isOther = weight.scaleType != (P::kIsBfloat16 ? DType::Bfloat16 : DType::Float16);
    const uint32_t scale = isOther ? packPair<T>(unpackPair<Other>(stored.first).x, 0) : stored.first;
    return (scale << 16) + stored.second + kBase;
  }

  static __device__ uint32_t widen(uint32_t word, int pair, uint32_t factors) {
    const uint32_t raised = ptx::maskAndFill<0x000f000f, kBase * 0x10001>(word >> 4 * pair);
    return P::bitsOf(__hmul2(__hsub2(P::pairOf(raised), P::twice(factors, 0)), P::twice(factors, 1)));
  }
};

// The same weights times 2^-48, for zero point 8, in 9 instructions a word where the above takes 15. The low byte of a
// BF16 counts units of 2^-133, so a masked code needs no offset, and only every other pair a shift. The factors are a
// multiplier and an addend, which is exact because 8 is a power of two.
struct SymmetricInt4 : Pairs<bfloat16> {
  using Element = bfloat16;
  using Scale = uint16_t;
  static constexpr float kSumScale = 0x1p48f;

  static __device__ StoredScales load(const Weight& weight, uint32_t row, int chunk) {
    return {*weight.scaleAt<Scale>(row, weight.groupOf(chunk)), 0};
  }

  static __device__ uint32_t factorsOf(const Weight& weight, StoredScales stored) {
    const float scale = unpackPair(weight.scaleType, stored.first).x;
    return packPair<bfloat16>(scale * 0x1p85f, scale * -0x1p-45f);
  }

  static __device__ uint32_t widen(uint32_t word, int pair, uint32_t factors) {
    const uint32_t units = word >> pair / 2 * 8 & 0x000f000fu << pair % 2 * 4;
    const Pair multiplier = pair % 2 ? __hmul2(twice(factors, 0), __float2bfloat162_rn(0x1p-4f)) : twice(factors, 0);
    return bitsOf(__hfma2(pairOf(units), multiplier, twice(factors, 1)));
  }
};

// value * scale. A code's exponent and mantissa, put where those of `T` meet, are its value times 2^-126 (BF16) or
// 2^-14 (FP16), the subnormal 0.5 included. The factors are the scales of a chunk's first and second 16 codes.
template <class T>
struct E2m1 : Pairs<T> {
  using Element = T;
  using Scale = uint8_t;
  using P = Pairs<T>;

  static __device__ StoredScales load(const Weight& weight, uint32_t row, int chunk) {
    return {*weight.scaleAt<Scale>(row, weight.groupOf(chunk)), *weight.scaleAt<Scale>(row, weight.groupOf(chunk, 1))};
  }

  static __device__ uint32_t factorsOf(const Weight& weight, StoredScales stored) {
    const uint32_t ofNvfp4 = widenE4m3<T>(stored.first | stored.second << 8).x;
    const float ofMxfp4 = decodeE8m0(stored.first);
    return weight.scaleType == DType::Float8E4m3 ? ofNvfp4 : packPair<T>(ofMxfp4, ofMxfp4);
  }

  static __device__ uint32_t widen(uint32_t word, int pair, uint32_t factors) {
    constexpr int kLowestBit = P::kIsBfloat16 ? 6 : 9;
    constexpr uint32_t kRestoring = P::kIsBfloat16 ? 0x7e807e80 : 0x74007400;
    const int left = kLowestBit - 4 * pair;
    const uint32_t sizes = (left >= 0 ? word << left : word >> -left) & 0x00070007u << kLowestBit;
    const uint32_t small = (word << (12 - 4 * pair) & 0x80008000) | sizes;
    return P::bitsOf(__hmul2(__hmul2(P::pairOf(small), P::pairOf(kRestoring)), P::twice(factors, pair / 2)));
  }
};

// The tensor cores' 16-row operand for both halves of a chunk, from a lane's word of its upper and of its lower row.
template <class Format>
__device__ void widenChunk(uint32_t (&fragments)[8], const uint32_t* words, const uint32_t* factors) {
#pragma unroll
  for (int i = 0; i < 8; ++i) fragments[i] = Format::widen(words[i % 2], i / 2, factors[i % 2]);
}

// Calls `add` with each format, and its name in a family of kernels.
template <class Add>
void forEachFormat(const std::string& family, Add add) {
  add(SymmetricInt4{}, family + ".symmetric.bfloat16");
  add(Int4<bfloat16>{}, family + ".int4.bfloat16");
  add(Int4<float16>{}, family + ".int4.float16");
  add(E2m1<bfloat16>{}, family + ".e2m1.bfloat16");
  add(E2m1<float16>{}, family + ".e2m1.float16");
}

}  // namespace warpfuse::w4
