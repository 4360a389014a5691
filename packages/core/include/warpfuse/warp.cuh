// Reductions over a warp. Every lane must call them, and gets the result.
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

}  // namespace warpfuse
