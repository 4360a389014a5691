// Strided tensors whose dtype is known at run time, for operands too small to deserve a kernel for each dtype.
// Their loads have no branch, so the compiler can issue many before it waits for one.
#pragma once
#include <warpfuse/view.cuh>

namespace warpfuse {

struct RawFloat {
  uint32_t low, high;
};

// FP32, BF16 or FP16.
template <int Rank>
struct FloatView {
  uint16_t* data;
  int64_t strides[Rank];
  DType dtype;
  WARPFUSE_FIELDS(data, strides, dtype)

  template <class... Index>
  __device__ uint16_t* at(Index... indices) const {
    return data + (offsetOf(strides, indices...) << (dtype == DType::Float32));
  }

  template <class... Index>
  __device__ float operator()(Index... indices) const {
    return widen(load(indices...));
  }

  // The same in two steps, because the first does not wait for memory.
  template <class... Index>
  __device__ RawFloat load(Index... indices) const {
    const uint16_t* address = at(indices...);
    return {address[0], address[dtype == DType::Float32]};
  }

  __device__ float widen(RawFloat raw) const {
    float wide = __uint_as_float(raw.high << 16 | (dtype == DType::Float32 ? raw.low : 0));
    return dtype == DType::Float16 ? __half2float(__ushort_as_half(raw.low)) : wide;
  }

  // Four neighbours, aligned to their size.
  template <class... Index>
  __device__ float4 loadFour(Index... indices) const {
    if (dtype == DType::Float32) return *reinterpret_cast<const float4*>(at(indices...));
    return unpackFour(dtype, *reinterpret_cast<const uint2*>(at(indices...)));
  }

  template <class... Index>
  __device__ void storeFour(float4 x, Index... indices) const {
    if (dtype == DType::Float32) {
      *reinterpret_cast<float4*>(at(indices...)) = x;
    } else {
      *reinterpret_cast<uint2*>(at(indices...)) = {packPair(dtype, x.x, x.y), packPair(dtype, x.z, x.w)};
    }
  }

  template <class... Index>
  __device__ void store(float value, Index... indices) const {
    if (dtype == DType::Float32) {
      *reinterpret_cast<float*>(at(indices...)) = value;
    } else {
      *at(indices...) = packPair(dtype, value, value);
    }
  }
};

// A load before `enterGrid` is early: a guess, which may steer prefetches or must be checked again after the wait. It
// passes L1 by, so that it leaves nothing stale there, and CI allows its instruction alone. All others need L1:
// when thousands of warps ask one slice of L2 for the same few indices, they queue for microseconds.
enum class Load { Usual, Early };

// INT32 or INT64.
template <int Rank>
struct IndexView {
  const int32_t* data;
  int64_t strides[Rank];
  DType dtype;
  WARPFUSE_FIELDS(data, strides, dtype)

  template <class... Index>
  __device__ int64_t operator()(Index... indices) const {
    return load<Load::Usual>(indices...);
  }

  template <Load kLoad, class... Index>
  __device__ int64_t load(Index... indices) const {
    bool isWide = dtype == DType::Int64;
    const int32_t* address = data + (offsetOf(strides, indices...) << isWide);
    auto word = [&](int i) { return kLoad == Load::Early ? __ldcv(address + i) : __ldca(address + i); };
    int32_t low = word(0), high = word(isWide);
    return int64_t(isWide ? high : low >> 31) << 32 | uint32_t(low);
  }
};

}  // namespace warpfuse
