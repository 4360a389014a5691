// What comes before and after the experts' products: choosing experts, sorting the pairs by expert, and the weighted
// sum.
#include <warpfuse/any_view.cuh>
#include <warpfuse/fault.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/warp.cuh>

#include "tile.cuh"

namespace warpfuse::moe {
namespace {

// As in limits.ts and the plans.
constexpr int kMostExperts = 1024;
constexpr int kRouteWarps = 4;
constexpr int kSumThreads = 128;

struct RouteParams {
  FloatView<2> logits;
  FloatView<1> sharedGate;
  View<int32_t, 2> ids;
  View<float, 2> weights;
  int32_t tokens, experts, topK;
  bool normalize;
  WARPFUSE_FIELDS(logits, sharedGate, ids, weights, tokens, experts, topK, normalize)
};

// Keys order as the logits do, with NaN on top and both zeros equal. No logit has the key 0.
__device__ uint32_t keyOf(float logit) {
  const uint32_t bits = logit == 0 ? 0 : __float_as_uint(logit);
  return isnan(logit) ? ~0u : bits >> 31 ? ~bits : bits | 0x80000000;
}

__device__ float logitOf(uint32_t key) { return __uint_as_float(key >> 31 ? key & 0x7fffffff : ~key); }

// A warp takes a token. Lane l alone reads and writes the keys of experts l, l + 32 and so on, and keeps choice l.
__global__ void __launch_bounds__(32 * kRouteWarps) route(const __grid_constant__ RouteParams p) {
  __shared__ uint32_t keysOfWarp[kRouteWarps][kMostExperts];
  ptx::enterGrid();
  const int lane = threadIdx.x % 32;
  const int token = blockIdx.x * kRouteWarps + threadIdx.x / 32;
  if (token >= p.tokens) return;
  uint32_t* keys = keysOfWarp[threadIdx.x / 32];

  const float sharedLogit = p.sharedGate.data ? p.sharedGate(token) : 0.0f;
  uint32_t largest = 0;
#pragma unroll 8
  for (int expert = lane; expert < p.experts; expert += 32) {
    keys[expert] = keyOf(p.logits(token, expert));
    largest = max(largest, keys[expert]);
  }
  const float top = logitOf(__reduce_max_sync(~0u, largest));
  float total = 0;
  if (!p.normalize) {
    for (int expert = lane; expert < p.experts; expert += 32) total += expf(logitOf(keys[expert]) - top);
  }

  int id = 0;
  uint32_t key = 0;
  for (int choice = 0; choice < p.topK; ++choice) {
    uint32_t ownKey = 0;
    int own = kMostExperts;
#pragma unroll 8
    for (int expert = lane; expert < p.experts; expert += 32) {
      if (keys[expert] > ownKey) own = expert;
      ownKey = max(ownKey, keys[expert]);
    }
    const uint32_t bestKey = __reduce_max_sync(~0u, ownKey);
    const int best = __reduce_min_sync(~0u, ownKey == bestKey ? own : kMostExperts);
    if (best == own) keys[best] = 0;
    if (lane == choice) {
      id = best;
      key = bestKey;
    }
  }

  const float share = lane < p.topK ? expf(logitOf(key) - top) : 0.0f;
  total = warpSum(p.normalize ? share : total);
  if (lane < p.topK) {
    *p.ids.at(token, lane) = id;
    *p.weights.at(token, lane) = __fdividef(share, total);
  }
  if (lane == 0 && p.sharedGate.data) {
    *p.ids.at(token, p.topK) = p.experts;
    *p.weights.at(token, p.topK) = __fdividef(1.0f, 1.0f + expf(-sharedLogit));
  }
}

struct GroupParams {
  IndexView<2> ids;
  int32_t* sortedPairs;
  Tile* tiles;
  int32_t pairs, topK, experts, tileHeight, tileCount;
  WARPFUSE_FIELDS(ids, sortedPairs, tiles, pairs, topK, experts, tileHeight, tileCount)
};

// The sum of the values of the threads before this one, and that of all.
__device__ int2 sumBefore(int value, int (&ofWarp)[32]) {
  const int lane = threadIdx.x % 32;
  const int upToOwn = warpRunningSum(value);
  if (lane == 31) ofWarp[threadIdx.x / 32] = upToOwn;
  __syncthreads();
  const int ofLane = lane < blockDim.x / 32 ? ofWarp[lane] : 0;
  return {__reduce_add_sync(~0u, lane < threadIdx.x / 32 ? ofLane : 0) + upToOwn - value,
          __reduce_add_sync(~0u, ofLane)};
}

// A counting sort in one block, which has a thread for each expert. The order of one expert's pairs varies from run
// to run, but a pair's result does not depend on its place in a tile.
__global__ void __launch_bounds__(kMostExperts) group(const __grid_constant__ GroupParams p) {
  __shared__ int counts[kMostExperts], nextPlaces[kMostExperts], pairsOfWarp[32], tilesOfWarp[32];
  const int expert = threadIdx.x;
  counts[expert] = 0;
  ptx::enterGrid();
  __syncthreads();

  for (int pair = threadIdx.x; pair < p.pairs; pair += blockDim.x) {
    const int64_t id = p.ids(pair / p.topK, pair % p.topK);
    if (id >= 0 && id < p.experts) atomicAdd(&counts[id], 1);
  }
  __syncthreads();

  const int count = counts[expert];
  const int tiles = (count + p.tileHeight - 1) / p.tileHeight;
  const int first = sumBefore(count, pairsOfWarp).x;
  const auto [firstTile, usedTiles] = sumBefore(tiles, tilesOfWarp);
  nextPlaces[expert] = first;
  for (int i = 0; i < tiles; ++i)
    p.tiles[firstTile + i] = {expert, first + i * p.tileHeight, min(count - i * p.tileHeight, p.tileHeight)};
  for (int spare = usedTiles + threadIdx.x; spare < p.tileCount; spare += blockDim.x) p.tiles[spare] = {};
  __syncthreads();

  for (int pair = threadIdx.x; pair < p.pairs; pair += blockDim.x) {
    const int64_t id = p.ids(pair / p.topK, pair % p.topK);
    if (id >= 0 && id < p.experts) p.sortedPairs[atomicAdd(&nextPlaces[id], 1)] = pair;
  }
}

struct SumParams {
  IndexView<2> ids;
  FloatView<2> weights;
  View<const bfloat16, 2> results, shared;  // By pair, and by token.
  View<bfloat16, 2> out;
  int32_t topK, experts, width;
  FaultFlag fault;
  WARPFUSE_FIELDS(ids, weights, results, shared, out, topK, experts, width, fault)
};

// A thread adds up eight columns of a token, in the order of its choices.
__global__ void __launch_bounds__(kSumThreads) weightedSum(const __grid_constant__ SumParams p) {
  constexpr int kInFlight = 9;  // Eight routed experts and a shared one.
  ptx::enterGrid();
  const int token = blockIdx.x;
  const int column = 8 * (blockIdx.y * kSumThreads + threadIdx.x);
  if (column >= p.width) return;

  float2 sums[4] = {};
  bool isFaulty = false;
  for (int first = 0; first < p.topK; first += kInFlight) {
    int64_t ids[kInFlight];
    float weights[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      ids[i] = p.ids(token, min(first + i, p.topK - 1));
      weights[i] = p.weights(token, min(first + i, p.topK - 1));
    }
    Words rows[kInFlight] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const bool isShared = ids[i] == p.experts && p.shared.data;
      isFaulty |= ids[i] >= p.experts && !isShared;
      const bool counts = first + i < p.topK && (isShared || (ids[i] >= 0 && ids[i] < p.experts));
      const bfloat16* row = isShared ? p.shared.at(token) : p.results.at(token * p.topK + first + i);
      if (counts) rows[i] = *reinterpret_cast<const Words*>(row + column);
      weights[i] = counts ? weights[i] : 0.0f;
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        const float2 values = unpackPair<bfloat16>(rows[i][word]);
        sums[word] = {fmaf(weights[i], values.x, sums[word].x), fmaf(weights[i], values.y, sums[word].y)};
      }
    }
  }
  p.fault.raiseIf(isFaulty);
  Words packed;
#pragma unroll
  for (int word = 0; word < 4; ++word) packed[word] = packPair<bfloat16>(sums[word].x, sums[word].y);
  *reinterpret_cast<Words*>(p.out.at(token) + column) = packed;
}

WARPFUSE_KERNELS() {
  addKernel("route", route, {32 * kRouteWarps});
  addKernel("group", group, {kMostExperts});
  addKernel("weighted-sum", weightedSum, {kSumThreads});
}

}  // namespace
}  // namespace warpfuse::moe
