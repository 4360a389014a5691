// Reductions over a block of whole warps, in a fixed order. Every thread must call them, and gets the result.
#pragma once
#include <warpfuse/warp.cuh>

#include <cstdint>

namespace warpfuse {

// `overWarp` reduces a warp's values, and takes 0 for a warp that is not there. Each kind of reduction has one buffer,
// so a `__syncthreads` must come between two calls of the same kind.
template <class T, class Reduce>
__device__ T blockReduce(T value, Reduce overWarp) {
  __shared__ T ofWarp[32];
  value = overWarp(value);
  if (threadIdx.x % 32 == 0) ofWarp[threadIdx.x / 32] = value;
  __syncthreads();
  return overWarp(threadIdx.x % 32 < blockDim.x / 32 ? ofWarp[threadIdx.x % 32] : T(0));
}

__device__ inline uint32_t blockMax(uint32_t value) {
  return blockReduce(value, [](uint32_t it) { return __reduce_max_sync(~0u, it); });
}

__device__ inline float blockSum(float value) {
  return blockReduce(value, [](float it) { return warpSum(it); });
}

}  // namespace warpfuse
