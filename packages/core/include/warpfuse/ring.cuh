// The hand-over of shared-memory stages between a producer and its consumers.
#pragma once
#include <warpfuse/ptx/barrier.cuh>
#include <warpfuse/warp.cuh>

namespace warpfuse {

// Each side walks the ring with a position of its own: the number of stages that it has passed.
template <int Stages>
struct Ring {
  ptx::Barrier full[Stages], empty[Stages];

  __device__ void initialize(uint32_t producers, uint32_t consumers) {
    for (int i = 0; i < Stages; ++i) full[i].initialize(producers), empty[i].initialize(consumers);
  }

  static __device__ uint32_t stageOf(uint32_t position) { return position % Stages; }

  // The producer's wait. It gives the barrier at which the stage is then announced.
  __device__ ptx::Barrier& waitUntilEmpty(uint32_t position) {
    empty[stageOf(position)].wait(position / Stages % 2 ^ 1);
    return full[stageOf(position)];
  }

  __device__ ptx::Barrier& sleepUntilEmpty(uint32_t position) {
    empty[stageOf(position)].sleepUntil(position / Stages % 2 ^ 1);
    return full[stageOf(position)];
  }

  __device__ uint32_t waitUntilFull(uint32_t position) {
    full[stageOf(position)].wait(position / Stages % 2);
    return stageOf(position);
  }

  // One arrival for the calling warp.
  __device__ void release(uint32_t position) {
    if (threadIdx.x % 32 == 0) empty[stageOf(position)].arrive();
  }

  // The same at each block of a cluster of one or two: a stage that is multicast must be free in all.
  __device__ void release(uint32_t position, uint32_t clusterSize) { releaseStage(stageOf(position), clusterSize); }

  __device__ void releaseStage(uint32_t stage, uint32_t clusterSize) {
    empty[stage].arriveAt(threadIdx.x & (clusterSize - 1), threadIdx.x % 32 < clusterSize);
  }
};

}  // namespace warpfuse
