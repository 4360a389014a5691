// What the portable kernels share: persistent blocks of four warps, with 16 rows each, and tiles of 32 keys.
#pragma once
#include <warpfuse/attention/portable.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "rows.cuh"

namespace warpfuse {

constexpr int kTileRows = 64, kTileKeys = 32, kThreads = 128;

// Every warp follows the schedule for itself. Beside `Shared` stands an `attend`, which takes a work through its keys.
template <class T, int HeadSize, bool kSplitsKeys, class Params, class Shared>
__global__ void __launch_bounds__(kThreads, 1) portableAttention(const __grid_constant__ Params p) {
  extern __shared__ __align__(1024) uint8_t memory[];
  const int warp = threadIdx.x / 32;
  ptx::enterGrid();
  clearPadding<HeadSize>(p.problem, warp, kThreads / 32);
  p.problem.batch.reportFaults(warp, kThreads / 32);
  Schedule<kTileRows, kTileKeys, kSplitsKeys> schedule(p.problem.batch, p.problem.sharing);
  schedule.start();
  Work work = {};
  bool hasWork = schedule.next(work);
  if (warp == 0) schedule.noteSplit(hasWork, work);
  for (; hasWork; hasWork = schedule.next(work)) {
    Softmax<T> softmax;
    float outputs[HeadSize / 2] = {};
    if (work.firstTile < work.endTile) attend(p, work, *reinterpret_cast<Shared*>(memory), softmax, outputs);
    storeRows<kSplitsKeys>(p.problem, work, 16 * warp, softmax, outputs);
  }
}

template <class T, int HeadSize, class Params, class Shared>
void addPortable(const std::string& name) {
  constexpr int kBytes = sizeof(Shared);
  static_assert(kBytes <= 99 * 1024);
  addKernel("portable.few-rows." + name, portableAttention<T, HeadSize, true, Params, Shared>, {kThreads, kBytes});
  addKernel("portable.many-rows." + name, portableAttention<T, HeadSize, false, Params, Shared>, {kThreads, kBytes});
}

}  // namespace warpfuse
