// What a warp works out together. Every lane must call these.
#pragma once

namespace warpfuse {

// A balanced tree over the lanes that are `Step` apart, `Lanes` of them; the farthest pairs are added first.
template <int Lanes = 32, int Step = 1>
__device__ float warpSum(float value) {
#pragma unroll
  for (int apart = Lanes / 2; apart > 0; apart /= 2)
    value = __fadd_rn(value, __shfl_xor_sync(~0u, value, apart * Step));
  return value;
}

template <int Lanes = 32, class T>
__device__ T warpMax(T value) {
#pragma unroll
  for (int apart = Lanes / 2; apart > 0; apart /= 2) value = max(value, __shfl_xor_sync(~0u, value, apart));
  return value;
}

// The sum of this lane's value and those of the lanes before it.
template <class T>
__device__ T warpRunningSum(T value) {
#pragma unroll
  for (int apart = 1; apart < 32; apart *= 2) {
    const T earlier = __shfl_up_sync(~0u, value, apart);
    value += threadIdx.x % 32 >= apart ? earlier : 0;
  }
  return value;
}

// Tells the compiler that every lane has the same value.
__device__ inline int uniform(int value) { return __shfl_sync(~0u, value, 0); }
__device__ inline bool uniform(bool value) { return __any_sync(~0u, value); }

__device__ inline int warpIndex() { return uniform(int(threadIdx.x / 32)); }

}  // namespace warpfuse
