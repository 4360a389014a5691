// Loads and stores of any dtype, by the rules of src/dtypes/numbers.ts. FP64 holds every float dtype exactly,
// so each conversion rounds once.
#pragma once
#include <cuda_fp8.h>

#include <cuda/std/limits>
#include <warpfuse/dtype.cuh>

namespace warpfuse {

__device__ inline bool isInteger(DType dtype) { return dtype <= DType::Int64; }

__device__ inline int64_t loadInteger(const void* data, int64_t at, DType dtype) {
  switch (dtype) {
    case DType::Bool: return static_cast<const uint8_t*>(data)[at] != 0;
    case DType::Uint8: return static_cast<const uint8_t*>(data)[at];
    case DType::Int8: return static_cast<const int8_t*>(data)[at];
    case DType::Int16: return static_cast<const int16_t*>(data)[at];
    case DType::Int32: return static_cast<const int32_t*>(data)[at];
    default: return static_cast<const int64_t*>(data)[at];
  }
}

// Keeps the low bits of a value that does not fit.
__device__ inline void storeInteger(void* data, int64_t at, DType dtype, int64_t value) {
  switch (dtype) {
    case DType::Bool: static_cast<uint8_t*>(data)[at] = value != 0; break;
    case DType::Uint8:
    case DType::Int8: static_cast<uint8_t*>(data)[at] = uint8_t(value); break;
    case DType::Int16: static_cast<int16_t*>(data)[at] = int16_t(value); break;
    case DType::Int32: static_cast<int32_t*>(data)[at] = int32_t(value); break;
    default: static_cast<int64_t*>(data)[at] = value;
  }
}

__device__ inline double loadNumber(const void* data, int64_t at, DType dtype) {
  switch (dtype) {
    case DType::Float16: return float(static_cast<const float16*>(data)[at]);
    case DType::Bfloat16: return float(static_cast<const bfloat16*>(data)[at]);
    case DType::Float32: return static_cast<const float*>(data)[at];
    case DType::Float64: return static_cast<const double*>(data)[at];
    case DType::Float8E4m3: return float(static_cast<const __nv_fp8_e4m3*>(data)[at]);
    case DType::Float8E5m2: return float(static_cast<const __nv_fp8_e5m2*>(data)[at]);
    case DType::Float8E8m0: {
      int code = static_cast<const uint8_t*>(data)[at];
      return code == 255 ? nan("") : __hiloint2double((code - 127 + 1023) << 20, 0);
    }
    default: return double(loadInteger(data, at, dtype));
  }
}

// Toward zero, clamped to the type's range; NaN gives 0.
template <class T>
__device__ T truncateTo(double value) {
  using Limits = cuda::std::numeric_limits<T>;
  if (isnan(value)) return 0;
  return value >= double(Limits::max()) ? Limits::max() : T(fmax(value, double(Limits::min())));
}

// The power of two nearest to the magnitude, halfway cases up.
__device__ inline uint8_t encodeE8m0(double value) {
  if (!isfinite(value)) return 255;
  int exponent = int((uint32_t(__double2hiint(value) & 0x7fffffff) + 0x80000u) >> 20) - 1023;
  return min(max(exponent + 127, 0), 254);
}

__device__ inline void storeNumber(void* data, int64_t at, DType dtype, double value) {
  auto* bytes = static_cast<uint8_t*>(data);
  switch (dtype) {
    case DType::Bool: bytes[at] = value != 0; break;
    case DType::Uint8: bytes[at] = truncateTo<uint8_t>(value); break;
    case DType::Int8: static_cast<int8_t*>(data)[at] = truncateTo<int8_t>(value); break;
    case DType::Int16: static_cast<int16_t*>(data)[at] = truncateTo<int16_t>(value); break;
    case DType::Int32: static_cast<int32_t*>(data)[at] = truncateTo<int32_t>(value); break;
    case DType::Int64: static_cast<int64_t*>(data)[at] = truncateTo<int64_t>(value); break;
    case DType::Float16: static_cast<float16*>(data)[at] = __double2half(value); break;
    case DType::Bfloat16: static_cast<bfloat16*>(data)[at] = __double2bfloat16(value); break;
    case DType::Float32: static_cast<float*>(data)[at] = float(value); break;
    case DType::Float64: static_cast<double*>(data)[at] = value; break;
    case DType::Float8E4m3: bytes[at] = __nv_cvt_double_to_fp8(value, __NV_SATFINITE, __NV_E4M3); break;
    case DType::Float8E5m2: bytes[at] = __nv_cvt_double_to_fp8(value, __NV_NOSAT, __NV_E5M2); break;
    case DType::Float8E8m0: bytes[at] = encodeE8m0(value); break;
  }
}

}  // namespace warpfuse
