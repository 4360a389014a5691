// The formats of an expert's weights. 16 bytes of them meet `kParts` times 16 bytes of activations, and `widen` gives
// the eight BF16 weights of one such part. For that it needs the `Factor` that `load` reads for a row at some depth.
#pragma once
#include <warpfuse/e4m3.cuh>
#include <warpfuse/ptx/cache.cuh>
#include <warpfuse/ptx/math.cuh>

#include "tile.cuh"

namespace warpfuse::moe {

struct Bf16Weights {
  struct Factor {};
  static constexpr int kParts = 1;
  static constexpr bool kHasFactorForEachRow = false;

  View<const bfloat16, 3> codes;
  WARPFUSE_FIELDS(codes)

  __device__ void prefetchScales(int, int) const {}
  __device__ Factor load(int, int, int) const { return {}; }
  __device__ Words widen(const Words& words, int, Factor) const { return words; }
};

// Each weight is rounded to BF16 with its block's scale in it, as a dequantised model would hold it.
struct Fp8Weights {
  using Factor = float;
  static constexpr int kParts = 2;
  static constexpr bool kHasFactorForEachRow = false;

  View<const uint8_t, 3> codes;
  View<const float, 3> scales;  // Of 128 x 128 blocks. Null where they go by rows.
  WARPFUSE_FIELDS(codes, scales)

  __device__ void prefetchScales(int expert, int row) const {
    if (scales.data) ptx::prefetchLinesToL2<1>(scales.at(expert, row >> 7));
  }

  __device__ Factor load(int expert, int row, int depth) const {
    return scales.data ? scales.at(expert, row >> 7)[depth >> 7] : 1.0f;
  }

  __device__ Words widen(const Words& words, int part, Factor scale) const {
    Words wide;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float2 pair = __half22float2(widenE4m3Pair(words[2 * part + i / 2] >> i % 2 * 16));
      wide[i] = packPair<bfloat16>(__fmul_rn(pair.x, scale), __fmul_rn(pair.y, scale));
    }
    return wide;
  }
};

// Four-bit codes in w4a16-gemm's order: nibble `part` of each 16-bit word belongs to that part.
template <class Scale>
struct FourBitWeights {
  struct Scales {
    const Scale* data;
    int64_t strides[3];
    DType dtype;
    WARPFUSE_FIELDS(data, strides, dtype)

    __device__ const Scale* at(int expert, int row) const { return data + offsetOf(strides, expert, row); }
  };

  using Factor = uint32_t;
  static constexpr int kParts = 4;
  static constexpr bool kHasFactorForEachRow = true;

  View<const uint8_t, 3> codes;
  Scales scales;
  View<const uint8_t, 3> zeros;  // May be null.
  int32_t groupShift;            // A scale stands for 2^groupShift values.
  WARPFUSE_FIELDS(codes, scales, zeros, groupShift)

  __device__ void prefetchScales(int expert, int row) const {
    ptx::prefetchLinesToL2<1>(scales.at(expert, row));
    if (zeros.data) ptx::prefetchLinesToL2<1>(zeros.at(expert, row));
  }

  static __device__ __nv_bfloat162 pairOf(uint32_t bits) { return reinterpret_cast<__nv_bfloat162&>(bits); }
  static __device__ uint32_t bitsOf(__nv_bfloat162 pair) { return reinterpret_cast<uint32_t&>(pair); }
};

// (code - zero) * scale. The factor is the scale in FP32, with the zero point in its last bits, which are spare.
struct Int4Weights : FourBitWeights<uint16_t> {
  __device__ Factor load(int expert, int row, int depth) const {
    const int group = depth >> groupShift;
    const uint32_t zero = zeros.data ? zeros.at(expert, row)[group] : 8;
    return (__float_as_uint(unpackPair(scales.dtype, scales.at(expert, row)[group]).x) & ~15u) | zero;
  }

  // In BF16, the number 128 + n is 0x4300 + n. An FP16 scale has three bits more than a BF16, and is the sum of two.
  __device__ Words widen(const Words& words, int part, Factor factor) const {
    const __nv_bfloat162 zero = __low2bfloat162(pairOf(ptx::maskAndFill<0xf, 0x4300>(factor)));
    const __nv_bfloat162 coarse = __high2bfloat162(pairOf(factor));
    const float rest = __uint_as_float(factor & ~15u) - __uint_as_float(factor & 0xffff0000);
    const __nv_bfloat162 fine = __high2bfloat162(pairOf(__float_as_uint(rest)));
    Words wide;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const __nv_bfloat162 steps =
          __hsub2(pairOf(ptx::maskAndFill<0x000f000f, 0x43004300>(words[i] >> 4 * part)), zero);
      wide[i] = bitsOf(__hfma2(steps, coarse, __hmul2(steps, fine)));
    }
    return wide;
  }
};

// NVFP4 and MXFP4. The factor is the scales of the first and of the second 16 values, in BF16.
struct E2m1Weights : FourBitWeights<uint8_t> {
  __device__ Factor load(int expert, int row, int depth) const {
    const uint8_t* ofRow = scales.at(expert, row);
    const uint32_t first = ofRow[depth >> groupShift];
    const uint32_t second = ofRow[(depth + 16) >> groupShift];
    return scales.dtype == DType::Float8E4m3 ? widenE4m3<bfloat16>(first | second << 8).x
                                             : packPair<bfloat16>(decodeE8m0(first), decodeE8m0(second));
  }

  // With its three bits of magnitude at bits 6 to 8, a code is the BF16 of its value times 2^-126.
  __device__ Words widen(const Words& words, int part, Factor factor) const {
    const __nv_bfloat162 scale = part < 2 ? __low2bfloat162(pairOf(factor)) : __high2bfloat162(pairOf(factor));
    Words wide;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t onTop = words[i] << (12 - 4 * part);
      const __nv_bfloat162 tiny = pairOf((onTop & 0x80008000) | (onTop >> 6 & 0x01c001c0));
      wide[i] = bitsOf(__hmul2(__hmul2(tiny, __float2bfloat162_rn(0x1p126f)), scale));
    }
    return wide;
  }
};

}  // namespace warpfuse::moe
