// Element types, and conversions between them and FP32.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

namespace warpfuse {

using bfloat16 = __nv_bfloat16;
using float16 = __half;

// In the order of DTYPES in dtype.ts.
enum class DType : int32_t {
  Bool,
  Uint8,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  Bfloat16,
  Float32,
  Float64,
  Float8E4m3,
  Float8E5m2,
  Float8E8m0,
};

// Two 16-bit floats in one register, the first in the low half.
template <class T>
__device__ inline float2 unpackPair(uint32_t pair) {
  if constexpr (std::is_same_v<T, bfloat16>) {
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000u)};
  } else {
    return __half22float2(reinterpret_cast<const __half2&>(pair));
  }
}

template <class T>
__device__ inline uint32_t packPair(float first, float second) {
  if constexpr (std::is_same_v<T, bfloat16>) {
    __nv_bfloat162 pair = __floats2bfloat162_rn(first, second);
    return reinterpret_cast<uint32_t&>(pair);
  } else {
    __half2 pair = __floats2half2_rn(first, second);
    return reinterpret_cast<uint32_t&>(pair);
  }
}

// The same for a dtype that is BF16 or FP16 at run time.
__device__ inline float2 unpackPair(DType dtype, uint32_t pair) {
  return dtype == DType::Bfloat16 ? unpackPair<bfloat16>(pair) : unpackPair<float16>(pair);
}

__device__ inline float4 unpackFour(DType dtype, uint2 pairs) {
  const float2 first = unpackPair(dtype, pairs.x), second = unpackPair(dtype, pairs.y);
  return {first.x, first.y, second.x, second.y};
}

__device__ inline uint32_t packPair(DType dtype, float first, float second) {
  return dtype == DType::Bfloat16 ? packPair<bfloat16>(first, second) : packPair<float16>(first, second);
}

}  // namespace warpfuse
