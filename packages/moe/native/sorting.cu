// What comes before a product in tiles: the pairs are sorted by expert, and meanwhile other blocks may round the
// activations to FP8.
#include <warpfuse/e4m3.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/warp.cuh>

#include "tile.cuh"

namespace warpfuse::moe {
namespace {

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

// A counting sort, with a thread for each expert. Every block counts all the pairs, so that none waits for another,
// and places its own share. The order of one expert's pairs varies from run to run, but a pair's result does not
// depend on its place in a tile.
struct Sort {
  const int32_t* ids;  // Dense. An INT64 has two words.
  int32_t* sortedPairs;
  Tile* tiles;
  int32_t wordsPerId, pairs, experts, tileHeight, tileCount, share;
  WARPFUSE_FIELDS(ids, sortedPairs, tiles, wordsPerId, pairs, experts, tileHeight, tileCount, share)

  // Calls `use(pair, expert)` for those from `first` to `end` that choose an expert.
  template <class Use>
  __device__ void forEachPair(int first, int end, Use use) const {
    constexpr int kInFlight = 8;
#pragma unroll 1
    for (first += threadIdx.x; first < end; first += kInFlight * blockDim.x) {
      uint2 words[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int32_t* id = ids + min(first + i * blockDim.x, end - 1) * wordsPerId;
        words[i] = {uint32_t(id[0]), wordsPerId == 2 ? uint32_t(id[1]) : 0};
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int pair = first + i * blockDim.x;
        if (pair < end && words[i].x < experts && words[i].y == 0) use(pair, words[i].x);
      }
    }
  }

  __device__ void run() const {
    __shared__ int ofEarlier[kMostExperts], ofLater[kMostExperts], pairsOfWarp[32], tilesOfWarp[32];
    const int expert = threadIdx.x;
    const int firstOwn = blockIdx.x * share;
    ofEarlier[expert] = ofLater[expert] = 0;
    __syncthreads();
    forEachPair(0, pairs, [&](int pair, int id) { atomicAdd(pair < firstOwn ? &ofEarlier[id] : &ofLater[id], 1); });
    __syncthreads();

    const int count = ofEarlier[expert] + ofLater[expert];
    const int first = sumBefore(count, pairsOfWarp).x;
    auto& nextPlaces = ofEarlier;
    nextPlaces[expert] += first;
    const int ownTiles = (count + tileHeight - 1) / tileHeight;
    const auto [firstTile, usedTiles] = sumBefore(ownTiles, tilesOfWarp);
    if (blockIdx.x == 0) {
      for (int i = 0; i < ownTiles; ++i)
        tiles[firstTile + i] = {expert, first + i * tileHeight, min(count - i * tileHeight, tileHeight)};
      for (int spare = usedTiles + threadIdx.x; spare < tileCount; spare += blockDim.x) tiles[spare] = {};
    }
    forEachPair(firstOwn, min(firstOwn + share, pairs),
                [&](int pair, int id) { sortedPairs[atomicAdd(&nextPlaces[id], 1)] = pair; });
  }
};

// Eight lanes take a run of 128 values, which share a scale.
struct Quantize {
  View<const bfloat16, 2> x;
  View<uint8_t, 2> codes;
  View<float, 2> scales;
  uint32_t runsPerRow, runs;
  WARPFUSE_FIELDS(x, codes, scales, runsPerRow, runs)

  __device__ void run(uint32_t thread) const {
    const uint32_t run = min(thread / 8, runs - 1);
    const uint32_t row = run / runsPerRow;
    const uint32_t column = run % runsPerRow * 128 + thread % 8 * 16;
    const auto* from = reinterpret_cast<const Words*>(x.at(row) + column);
    const Words halves[] = {from[0], from[1]};
    float4 values[4];
    uint32_t largest = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      values[i] = unpackFour(DType::Bfloat16, {halves[i / 2][i % 2 * 2], halves[i / 2][i % 2 * 2 + 1]});
      for (float it : {values[i].x, values[i].y, values[i].z, values[i].w}) largest = max(largest, magnitudeBits(it));
    }
    const Fp8Scale scale(warpMax<8>(largest));
    if (thread / 8 >= runs) return;
    *reinterpret_cast<Words*>(codes.at(row) + column) = {scale.pack(values[0]), scale.pack(values[1]),
                                                         scale.pack(values[2]), scale.pack(values[3])};
    if (thread % 8 == 0) scales.at(row)[column / 128] = scale.stored();
  }
};

struct Params {
  Sort sort;
  Quantize quantize;
  uint32_t sortingBlocks;
  WARPFUSE_FIELDS(sort, quantize, sortingBlocks)
};

__global__ void __launch_bounds__(kMostExperts) sortPairs(const __grid_constant__ Params p) {
  ptx::enterGrid();
  if (blockIdx.x < p.sortingBlocks) return p.sort.run();
  p.quantize.run((blockIdx.x - p.sortingBlocks) * blockDim.x + threadIdx.x);
}

WARPFUSE_KERNELS() { addKernel("sort", sortPairs, {kMostExperts}); }

}  // namespace
}  // namespace warpfuse::moe
