// The largest of the values that the threads of one row hold: a block's, or on Hopper a cluster's.
#pragma once
#include <warpfuse/block.cuh>
#if __CUDA_ARCH__ >= 900
#include <warpfuse/ptx/barrier.cuh>
#endif

namespace warpfuse {

#if __CUDA_ARCH__ >= 900
// Each warp sends its maximum to every block, which counts the bytes on a barrier. That is one hop and no fence, and
// no block can end while a value is on its way to it.
class RowMaximum {
 public:
  __device__ explicit RowMaximum(int blocks) : blocks_(blocks) {
    if (blocks_ == 1) return;
    if (threadIdx.x == 0) {
      inbox().barrier.initialize(1);
      inbox().barrier.arriveExpecting(sizeof(uint32_t) * warps());
    }
    ptx::publishBarriers();
  }

  __device__ uint32_t operator()(uint32_t value) const {
    if (blocks_ == 1) return blockMax(value);
    const int lane = threadIdx.x % 32;
    value = __reduce_max_sync(~0u, value);
    if (lane < blocks_) {
      auto* peer = static_cast<Inbox*>(__cluster_map_shared_rank(&inbox(), lane));
      cuda::ptx::st_async(&peer->ofWarp[threadIdx.x / 32 * blocks_ + ptx::clusterRank()], value, peer->barrier.word());
    }
    inbox().barrier.wait(0);
    for (int i = lane; i < warps(); i += 32) value = max(value, inbox().ofWarp[i]);
    return __reduce_max_sync(~0u, value);
  }

 private:
  struct Inbox {
    ptx::Barrier barrier;
    uint32_t ofWarp[8 * 32];
  };

  __device__ static Inbox& inbox() {
    __shared__ Inbox shared;
    return shared;
  }

  __device__ int warps() const { return blocks_ * (blockDim.x / 32); }

  int blocks_;
};
#else
struct RowMaximum {
  __device__ explicit RowMaximum(int blocks) {
    if (blocks != 1) __trap();
  }

  __device__ uint32_t operator()(uint32_t value) const { return blockMax(value); }
};
#endif

}  // namespace warpfuse
