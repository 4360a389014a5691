// Hopper's barriers: mbarriers in shared memory, named barriers, and the cluster's.
#pragma once
#include <warpfuse/ptx/matrix.cuh>

#include <cuda/ptx>

namespace warpfuse::ptx {

// A phase ends when `arrivals` threads have arrived and all the bytes that they announced have landed.
class Barrier {
 public:
  __device__ void initialize(uint32_t arrivals) { cuda::ptx::mbarrier_init(&word_, arrivals); }

  __device__ void arrive() { cuda::ptx::mbarrier_arrive(&word_); }

  __device__ void arriveExpecting(uint32_t bytes) {
    using namespace cuda::ptx;
    mbarrier_arrive_expect_tx(sem_release, scope_cta, space_shared, &word_, bytes);
  }

  // At the same barrier of a block of the cluster, by the threads that are `chosen`. CCCL's form would add a GPU-wide
  // fence.
  __device__ void arriveAt(uint32_t rank, bool chosen) {
    asm volatile(
        "{ .reg .b32 remote; .reg .pred p; setp.ne.b32 p, %2, 0; mapa.shared::cluster.u32 remote, %0, %1;"
        "@p mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(sharedAddress(&word_)),
        "r"(rank), "r"(int(chosen))
        : "memory");
  }

  // Once this thread's earlier `copyWordAsync`s have landed.
  __device__ void arriveAfterCopies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(sharedAddress(&word_)) : "memory");
  }

  __device__ bool hasEnded(uint32_t parity) { return cuda::ptx::mbarrier_test_wait_parity(&word_, parity); }

  // Until the phase with this parity has ended.
  __device__ void wait(uint32_t parity) {
#ifdef WARPFUSE_DEBUG
    const long long deadline = clock64() + (1ll << 32);
    while (!cuda::ptx::mbarrier_try_wait_parity(&word_, parity)) {
      if (clock64() > deadline) __trap();
    }
#else
    while (!cuda::ptx::mbarrier_try_wait_parity(&word_, parity)) {
    }
#endif
  }

  // The same for a long wait, in which polling would take power from the tensor cores.
  __device__ void sleepUntil(uint32_t parity) {
    constexpr uint32_t kNanoseconds = 1'000'000;
    if (!cuda::ptx::mbarrier_try_wait_parity(&word_, parity, kNanoseconds)) wait(parity);
  }

  __device__ uint64_t* word() { return &word_; }

 private:
  uint64_t word_;
};

__device__ inline void copyWordAsync(void* shared, const void* global) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(sharedAddress(shared)), "l"(global) : "memory");
}

// A thread must not end while its copies are under way.
__device__ inline void waitForWordCopies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Eight bytes to `place` in another block of the cluster, counted at that block's `landed`. It needs no fence.
__device__ inline void sendTo(uint32_t rank, void* place, uint2 value, Barrier& landed) {
  asm volatile(
      "{ .reg .b32 place, landed; mapa.shared::cluster.u32 place, %0, %2; mapa.shared::cluster.u32 landed, %1, %2;"
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [place], {%3, %4}, [landed]; }" ::"r"(
          sharedAddress(place)),
      "r"(sharedAddress(landed.word())), "r"(rank), "r"(value.x), "r"(value.y)
      : "memory");
}

// The same for sixteen bytes.
__device__ inline void sendTo(uint32_t rank, void* place, float4 value, Barrier& landed) {
  asm volatile(
      "{ .reg .b32 place, landed; mapa.shared::cluster.u32 place, %0, %2; mapa.shared::cluster.u32 landed, %1, %2;"
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [place], {%3, %4, %5, %6}, [landed]; }"
      :
      : "r"(sharedAddress(place)), "r"(sharedAddress(landed.word())), "r"(rank), "f"(value.x), "f"(value.y),
        "f"(value.z), "f"(value.w)
      : "memory");
}

// Makes ordinary writes to shared memory visible to TMA and wgmma.
__device__ inline void fenceForAsyncReads() { cuda::ptx::fence_proxy_async(cuda::ptx::space_shared); }

// True in one lane, the same each time. Unlike a test of the lane's number, this lets the compiler use uniform
// registers.
__device__ inline bool electOne() {
  uint32_t isElected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }" : "=r"(isElected));
  return isElected;
}

__device__ inline uint32_t clusterRank() { return cuda::ptx::get_sreg_cluster_ctarank(); }

// For all threads of a cluster. It orders no memory, so it does not wait for stores to drain.
__device__ inline void meetCluster() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// After this, every block of the cluster may use the barriers that any of them initialised.
__device__ inline void publishBarriers() {
  cuda::ptx::fence_mbarrier_init(cuda::ptx::sem_release, cuda::ptx::scope_cluster);
  __syncthreads();
  meetCluster();
}

// Named barriers, for some of a block's warps. Number 0 is __syncthreads.
__device__ inline void syncNamed(int number, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

__device__ inline void arriveNamed(int number, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

}  // namespace warpfuse::ptx
