// Conversions between FP32 and FP8 E4M3.
#pragma once
#include <cuda_fp8.h>

#include <cstdint>
#include <warpfuse/dtype.cuh>

namespace warpfuse {

// Nearest even and saturating, for GPUs without the instruction, where the toolkit's version goes through FP64.
__device__ inline uint32_t encodeE4m3(float value) {
  float size = fminf(fabsf(value), 448.0f);
  // Adding a number 2^20 times larger leaves three fraction bits, or fewer below the smallest normal.
  float shifter = fmaxf(__uint_as_float(__float_as_uint(size) & 0x7f800000), 0x1p-6f) * 0x1p20f;
  uint32_t code = __float_as_uint(__fsub_rn(__fadd_rn(size, shifter), shifter) * 0x1p-120f) >> 20;
  return isnan(value) ? 0x7f : code | (__float_as_uint(value) >> 24 & 0x80);
}

// Four codes in one register, the first in the low byte.
__device__ inline uint32_t packE4m3(float4 values) {
#if __CUDA_ARCH__ >= 890
  return __nv_fp8x4_e4m3(values).__x;
#else
  return encodeE4m3(values.x) | encodeE4m3(values.y) << 8 | encodeE4m3(values.z) << 16 | encodeE4m3(values.w) << 24;
#endif
}

__device__ inline float4 unpackE4m3(uint32_t codes) {
  __nv_fp8x4_e4m3 packed;
  packed.__x = codes;
  return packed.operator float4();
}

// The two codes in the low half of `codes`, exactly.
__device__ inline __half2 widenE4m3Pair(uint32_t codes) {
#if __CUDA_ARCH__ >= 890
  return __nv_cvt_fp8x2_to_halfraw2(codes, __NV_E4M3);
#else
  // A code's seven bits, one place below an FP16's, are 2^-8 of its value, subnormals included. Only NaN's carry into
  // the top bit of the exponent, which makes them an FP16 NaN.
  const uint32_t spread = __byte_perm(codes, 0, 0x1404), sizes = spread >> 1 & 0x3f803f80;
  const uint32_t bits = (spread & 0x80008000) | ((sizes + 0x00800080) & 0x40004000) | sizes;
  return __hmul2(reinterpret_cast<const __half2&>(bits), __float2half2_rn(256.0f));
#endif
}

// Four codes as two pairs of FP16 or BF16, both of which hold every code.
template <class T>
__device__ uint2 widenE4m3(uint32_t codes) {
  auto bitsOf = [](__half2 pair) {
    if constexpr (std::is_same_v<T, bfloat16>) {
      return __byte_perm(__float_as_uint(__low2float(pair)), __float_as_uint(__high2float(pair)), 0x7632);
    } else {
      return reinterpret_cast<uint32_t&>(pair);
    }
  };
  return {bitsOf(widenE4m3Pair(codes)), bitsOf(widenE4m3Pair(codes >> 16))};
}

// The bits of a magnitude. They order as the magnitudes do, with NaN above infinity.
__device__ inline uint32_t magnitudeBits(float value) { return __float_as_uint(value) & 0x7fffffff; }

// How the values that share a scale are rounded; writeFp8Rows.ts does the same. Zeros get scale 0, and a run with Inf
// or NaN gets NaN. The codes of both are 0.
struct Fp8Scale {
  float most, factor;
  bool isUsable;

  // From the largest of the values' `magnitudeBits`.
  __device__ explicit Fp8Scale(uint32_t largest) {
    most = __uint_as_float(largest);
    isUsable = isfinite(most) && most >= 0x1p-100f;
    factor = __fdiv_rn(448.0f, isUsable ? most : 1.0f);
  }

  __device__ float stored() const { return isUsable ? __fdiv_rn(most, 448.0f) : isfinite(most) ? 0.0f : NAN; }

  __device__ uint32_t pack(float4 x) const {
    const float4 scaled{__fmul_rn(x.x, factor), __fmul_rn(x.y, factor), __fmul_rn(x.z, factor), __fmul_rn(x.w, factor)};
    return isUsable ? packE4m3(scaled) : 0;
  }
};

// Byte 0 is 2^-127, an FP32 subnormal, and byte 255 is NaN.
__device__ inline float decodeE8m0(uint32_t code) {
  return __uint_as_float(code << 23 | (code == 0 || code == 255 ? 0x400000 : 0));
}

}  // namespace warpfuse
