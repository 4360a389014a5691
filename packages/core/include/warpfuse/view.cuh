// Parameter types that a plan fills from an operand or a number.
#pragma once
#include <warpfuse/registry.h>

#include <warpfuse/dtype.cuh>

namespace warpfuse {

#ifdef __CUDA_ARCH__
constexpr int kBuildArchitecture = __CUDA_ARCH__;
#else
constexpr int kBuildArchitecture = 0;
#endif
constexpr bool kIsHopperBuild = kBuildArchitecture == 900, kIsBlackwellBuild = kBuildArchitecture >= 1000;

template <class... Index>
__device__ int64_t offsetOf(const int64_t* strides, Index... indices) {
  int64_t offset = 0;
  ((offset += indices * *strides++), ...);
  return offset;
}

// A strided tensor. Strides count elements; `data` is null for an absent optional input.
template <class T, int Rank>
struct View {
  T* data;
  int64_t strides[Rank];
  WARPFUSE_FIELDS(data, strides)

  // The address at the given leading indices.
  template <class... Index>
  __device__ T* at(Index... indices) const {
    return data + offsetOf(strides, indices...);
  }
};

// Division by a run-time constant as one multiplication; exact while (dividend + 1) * value < 2^64.
struct Divisor {
  int64_t value;
  uint64_t reciprocal;
  WARPFUSE_FIELDS(value, reciprocal)

  struct Result {
    int64_t quotient, remainder;
  };

  __device__ Result divide(int64_t dividend) const {
    int64_t quotient = __umul64hi(dividend + 1, reciprocal);
    return {quotient, dividend - quotient * value};
  }
};

// Values that move in one memory access.
template <class T, int Count>
struct alignas(sizeof(T) * Count) Vector {
  T values[Count];

  __device__ T& operator[](int i) { return values[i]; }
  __device__ const T& operator[](int i) const { return values[i]; }
};

}  // namespace warpfuse
