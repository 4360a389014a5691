// How a warp chooses one token's experts.
#pragma once
#include <warpfuse/view.cuh>
#include <warpfuse/warp.cuh>

#include "tile.cuh"

namespace warpfuse::moe {

// Keys order as the logits do, with NaN on top and both zeros equal. No logit has the key 0.
__device__ inline uint32_t keyOf(float logit) {
  const uint32_t bits = logit == 0 ? 0 : __float_as_uint(logit);
  return isnan(logit) ? ~0u : bits >> 31 ? ~bits : bits | 0x80000000;
}

__device__ inline float logitOf(uint32_t key) { return __uint_as_float(key >> 31 ? key & 0x7fffffff : ~key); }

struct Choosing {
  View<int32_t, 2> ids;
  View<float, 2> weights;
  int32_t experts, topK;
  bool normalize, hasShared;
  WARPFUSE_FIELDS(ids, weights, experts, topK, normalize, hasShared)

  // For up to `Experts` logits. Lane l holds the keys of experts l, l + 32 and so on, and keeps choice l.
  template <int Experts, class Logits>
  __device__ void choose(int token, Logits logitAt, float sharedLogit) const {
    constexpr int kKeys = Experts / 32;
    const int lane = threadIdx.x % 32;
    uint32_t keys[kKeys];
#pragma unroll
    for (int i = 0; i < kKeys; ++i) {
      const uint32_t key = keyOf(logitAt(min(32 * i + lane, experts - 1)));
      keys[i] = 32 * i + lane < experts ? key : 0;
    }
    auto largestKey = [&] {
      uint32_t largest = 0;
#pragma unroll
      for (uint32_t key : keys) largest = max(largest, key);
      return __reduce_max_sync(~0u, largest);
    };

    uint32_t bestKey = largestKey();
    const float top = logitOf(bestKey);
    float total = 0;
    if (!normalize) {
#pragma unroll
      for (uint32_t key : keys) total += key ? expf(logitOf(key) - top) : 0.0f;
    }

    int id = 0;
    uint32_t key = 0;
#pragma unroll 1
    for (int choice = 0; choice < topK; ++choice, bestKey = largestKey()) {
      int own = Experts;
#pragma unroll
      for (int i = kKeys - 1; i >= 0; --i) own = keys[i] == bestKey ? 32 * i : own;
      const int best = __reduce_min_sync(~0u, own + lane);
#pragma unroll
      for (int i = 0; i < kKeys; ++i) keys[i] = best - lane == 32 * i ? 0 : keys[i];
      if (lane == choice) id = best, key = bestKey;
    }

    const float share = lane < topK ? expf(logitOf(key) - top) : 0.0f;
    total = warpSum(normalize ? share : total);
    if (lane < topK) {
      *ids.at(token, lane) = id;
      *weights.at(token, lane) = __fdividef(share, total);
    }
    if (lane == 0 && hasShared) {
      *ids.at(token, topK) = experts;
      *weights.at(token, topK) = __fdividef(1.0f, 1.0f + expf(-sharedLogit));
    }
  }
};

}  // namespace warpfuse::moe
