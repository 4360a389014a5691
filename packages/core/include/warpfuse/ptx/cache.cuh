#pragma once
#include <cstdint>

namespace warpfuse::ptx {

// A hint, which GPUs before Hopper ignore. L2 is coherent, so it is safe while an earlier kernel still runs.
// The address and the size are multiples of 16.
__device__ inline void prefetchToL2([[maybe_unused]] const void* address, [[maybe_unused]] uint32_t bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes) : "memory");
#endif
}

// The same for a few lines. Every lane may have an address of its own, at no extra cost.
template <int Bytes>
__device__ void prefetchLinesToL2(const void* address) {
#pragma unroll
  for (int i = 0; i < Bytes; i += 128)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<const char*>(address) + i));
}

}  // namespace warpfuse::ptx
