// Boxes of a tensor between global and shared memory. Coordinates run from the innermost axis outward. A load fills
// what lies outside the tensor with zeros, and a store leaves it out. One thread issues each.
#pragma once
#include <cuda.h>

#include <warpfuse/ptx/barrier.cuh>

namespace warpfuse::ptx {

__device__ inline void prefetchDescriptor(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

__device__ inline uint64_t evictFirst() {
  uint64_t policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  return policy;
}

template <int Rank>
__device__ void loadBox(void* box, const CUtensorMap& map, const int32_t (&at)[Rank], Barrier& landed) {
  cuda::ptx::cp_async_bulk_tensor(cuda::ptx::space_cluster, cuda::ptx::space_global, box, &map, at, landed.word());
}

// The same for data that is read once, which L2 then evicts before anything else.
__device__ inline void streamBox(void* box, const CUtensorMap& map, const int32_t (&at)[5], Barrier& landed) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%2, %3, %4, %5, %6}], [%7], %8;" ::"r"(sharedAddress(box)),
      "l"(&map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]), "r"(sharedAddress(landed.word())),
      "l"(evictFirst())
      : "memory");
}

__device__ inline void streamBox(void* box, const CUtensorMap& map, const int32_t (&at)[2], Barrier& landed) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%2, %3}], [%4], %5;" ::"r"(sharedAddress(box)),
      "l"(&map), "r"(at[0]), "r"(at[1]), "r"(sharedAddress(landed.word())), "l"(evictFirst())
      : "memory");
}

// Into L2 alone, so it is safe while an earlier kernel still runs.
__device__ inline void prefetchBox(const CUtensorMap& map, const int32_t (&at)[5]) {
  asm volatile("cp.async.bulk.prefetch.tensor.5d.L2.global [%0, {%1, %2, %3, %4, %5}];" ::"l"(&map), "r"(at[0]),
               "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
               : "memory");
}

__device__ inline void prefetchBox(const CUtensorMap& map, const int32_t (&at)[2]) {
  asm volatile("cp.async.bulk.prefetch.tensor.2d.L2.global [%0, {%1, %2}];" ::"l"(&map), "r"(at[0]), "r"(at[1])
               : "memory");
}

// To the same place, and the same barrier, in both blocks of a cluster of two.
template <int Rank>
__device__ void loadBoxToPair(void* box, const CUtensorMap& map, const int32_t (&at)[Rank], Barrier& landed) {
  using namespace cuda::ptx;
  cp_async_bulk_tensor(space_cluster, space_global, box, &map, at, landed.word(), uint16_t(0b11));
}

template <int Rank>
__device__ void storeBox(const CUtensorMap& map, const int32_t (&at)[Rank], const void* box) {
  cuda::ptx::cp_async_bulk_tensor(cuda::ptx::space_global, cuda::ptx::space_shared, &map, at, box);
  cuda::ptx::cp_async_bulk_commit_group();
}

// Until all but this thread's latest `Pending` stores have read their shared memory.
template <int Pending>
__device__ void waitForStoresToRead() {
  cuda::ptx::cp_async_bulk_wait_group_read(cuda::ptx::n32_t<Pending>());
}

}  // namespace warpfuse::ptx
