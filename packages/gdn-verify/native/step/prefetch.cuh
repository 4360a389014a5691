// A block cannot load while it computes, so L2 is filled ahead of it. The pools must be dense, and whole warps call
// these.
#pragma once
#include <warpfuse/ptx/cache.cuh>

#include "inputs.cuh"

namespace warpfuse::step {

// The state, the window, and the log with its first `entries`.
template <class State>
__device__ void prefetchSlot(const auto& p, const Place& place, int entries) {
  if (place.slot < 0) return;
  if (lane() == 0) {
    ptx::prefetchToL2(p.log.at(place.slot, place.head), 4 * (kHeaderFloats + entries * p.entryFloats()));
    if (p.stateBytes > 0) ptx::prefetchToL2(p.template stateOf<State>(place.slot, place.head), p.stateBytes);
  }
  const Channels channels(p, place, lane() / (kTaps - 1));
  if (!p.window.data || channels.part >= kParts || channels.first >= channels.size) return;
  const uint16_t* column = p.window.at(place.slot, place.accepted - 1 + lane() % (kTaps - 1));
  ptx::prefetchLinesToL2<128>(column + channels.origin + channels.first);
}

// The entries that count, which only the header tells. It should have been prefetched a while ago.
__device__ void prefetchEntries(const auto& p, const Place& place) {
  if (place.slot < 0) return;
  const Log log(p, place);
  const int live = log.live(place.accepted);
  if (lane() == 0 && live > 0) ptx::prefetchToL2(log.entry(p, 0).first, 4 * live * p.entryFloats());
}

// For the first wave, which would wait for DRAM at each of these in turn. By the whole block.
__device__ void prefetchWeights(const auto& p, const Place& place) {
  const int warp = threadIdx.x / 32;
  const Channels channels(p, place, warp);
  auto prefetch = [](const void* address) { ptx::prefetchLinesToL2<128>(address); };
  if (warp < kConvWarps) {
    if (p.window.data && channels.computed() < channels.size)
      prefetch(p.filters.at(kTaps * (channels.origin + channels.computed())));
  } else if (warp == kConvWarps) {
    prefetch(lane() % 2 ? p.aLog.at(place.head) : p.dtBias.at(place.head));
    if (p.gate.data && 4 * lane() < p.values()) prefetch(p.normWeight.at(4 * lane()));
    if (p.hidden.data && lane() < 2 && p.depth > 0)
      ptx::prefetchToL2(p.baWeight.at(lane() * p.heads.value + place.head), 2 * p.depth);
  }
}

}  // namespace warpfuse::step
