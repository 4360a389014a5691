// Hopper's grouped GEMM in block FP8: the tiled GEMM's ring, feed and promotion loop, on tiles of up to 128 pairs by
// 256 weight rows. Persistent blocks read their tiles from the sorted list. TMA fetches the weights, and the whole
// producer warpgroup gathers the pairs' rows, which TMA cannot.
#include <warpfuse/gemm/tile_stages.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/mma.cuh>

#include "grouped_stores.cuh"

namespace warpfuse::moe {

struct Config {
  using Tile = tiles::TileShape<128, 256>;
  using Loop = PromotionLoop<256, true>;
  struct Rows {};
  template <class>
  struct Store {
    static constexpr int kStagingBytes = 16;  // Nothing is staged.
  };
};

namespace {

using Shared = tiles::Shared<Config>;
constexpr int kConsumerWarps = Config::Tile::kConsumerWarps;
constexpr int kScaleSteps = tiles::ScaleMaps::kSteps;

template <class Store>
struct Params {
  CUtensorMap weights;  // All experts' rows, in runs of 32.
  View<const float, 3> weightScales;
  View<const uint8_t, 2> codes;  // A row for each token, or for each pair.
  View<const float, 2> scales;   // Their rows are padded to 16 bytes.
  const Tile* tiles;
  const int32_t* sortedPairs;
  Store store;
  uint32_t tileCount, pairsPerRow;
  uint32_t across;       // The tiles in a row of results.
  int32_t weightBlocks;  // An expert's rows, in 128s.
  int32_t steps;
  bool readsOnce;  // Whether most experts have one tile, so that L2 need not keep their weights.
  WARPFUSE_FIELDS(weights, weightScales, codes, scales, tiles, sortedPairs, store, tileCount, pairsPerRow, across,
                  weightBlocks, steps, readsOnce)

  // Pieces go along a tile's row of results first, so blocks that run together share pairs and experts in L2. After
  // the first with no pair, none has any.
  __device__ Tile tileOf(uint32_t piece) const { return piece / across < tileCount ? tiles[piece / across] : Tile{}; }

  __device__ int pairAt(const Tile& tile, int place) const {
    return place < tile.count ? sortedPairs[tile.first + place] : -1;
  }

  // Of the expert's weight rows, in 128s. Past the end it is the last, whose results are not stored.
  __device__ int blockOf(uint32_t piece, int half) const {
    const int column = piece % across;
    return Store::kIsSwiglu ? column + half * across : min(2 * column + half, weightBlocks - 1);
  }
};

// Thread t knows the row of the tile's pair t. Places past the last pair keep what they held; their results are not
// stored.
template <class Store>
class Producer {
 public:
  __device__ Producer(const Params<Store>& p, Shared& shared) : p_(p), shared_(shared) {}

  // The two loads that lead to a row are each made a piece ahead of the next.
  __device__ void run() {
    Tile tile = p_.tileOf(blockIdx.x);
    Tile next = p_.tileOf(blockIdx.x + gridDim.x);
    int pair = p_.pairAt(tile, thread());
    for (uint32_t piece = blockIdx.x; tile.count > 0; piece += gridDim.x) {
      const int expert = tile.expert;
      const int row = pair < 0 ? -1 : int(pair / p_.pairsPerRow);
      tile = next;
      pair = p_.pairAt(tile, thread());
      next = p_.tileOf(piece + 2 * gridDim.x);
      loadPiece(expert, p_.blockOf(piece, thread() / kScaleSteps % 2), row);
    }
    ptx::waitForWordCopies();
  }

 private:
  static __device__ int thread() { return threadIdx.x % 128; }

  // The first eight threads fetch the weights' scales, four for each half, and the first of each four its weights.
  __device__ void loadPiece(int expert, int block, int row) {
    const int half = thread() / kScaleSteps;
#pragma unroll 1
    for (int step = 0; step < p_.steps; ++step, place_.advance(Shared::kStages)) {
      auto& stage = shared_.stages[place_.stage];
      ptx::Barrier& landed = shared_.operands.full[place_.stage];
      shared_.operands.empty[place_.stage].wait(place_.parity ^ 1);
      if (half < 2 && thread() % kScaleSteps == 0) {
        landed.arriveExpecting(sizeof stage.weights[0]);
        const int32_t at[] = {step * kStepBytes, 0, 0, 0, (expert * p_.weightBlocks + block) * 4};
        if (p_.readsOnce) {
          ptx::streamBox(stage.weights[half], p_.weights, at, landed);
        } else {
          ptx::loadBox(stage.weights[half], p_.weights, at, landed);
        }
      }
      gather(stage.a[0], row, step);
      if (step % kScaleSteps == 0) {
        auto& scales = shared_.scales[scaleSlot_.stage];
        const int own = thread() % kScaleSteps;
        ptx::copyAsyncIf(scales.rows[thread()], p_.scales.at(row) + step, row >= 0);
        if (half < 2)
          ptx::copyWordAsync(scales.blocks[half].steps + own,
                             p_.weightScales.at(expert, block) + min(step + own, p_.steps - 1));
        scaleSlot_.advance(Shared::kStages);
      }
      landed.arriveAfterCopies();
    }
  }

  // A warp copies its own 32 rows, four at a time.
  __device__ void gather(uint8_t* rows, int ownRow, int step) const {
    const int lane = threadIdx.x % 32;
    const uint8_t* const from = p_.codes.data + step * kStepBytes + lane % 8 * 16;
#pragma unroll
    for (int top = 0; top < 32; top += 4) {
      const int row = __shfl_sync(~0u, ownRow, top + lane / 8);
      ptx::copyAsyncIf(rows + swizzled(thread() / 32 * 32 + top + lane / 8, lane % 8),
                       from + int64_t(row) * int32_t(p_.codes.strides[0]), row >= 0);
    }
  }

  const Params<Store>& p_;
  Shared& shared_;
  Cursor place_;
  Cursor scaleSlot_;
};

template <class Store>
__device__ void consume(const Params<Store>& p, Shared& shared, int warp) {
  const Config::Rows rows;
  const uint32_t clusterSize = 1;
  tiles::Feed<Config> feed(rows, shared, warp, clusterSize);
  for (uint32_t piece = blockIdx.x;; piece += gridDim.x) {
    const int count = uniform(p.tileOf(piece).count);
    if (count == 0) return;
    feed.startPiece(0, 0, 128);
    if (count <= warp / 4 * 64) {
      // A warpgroup with no pair leaves the tensor cores and their power to the other.
#pragma unroll 1
      for (int step = 0; step < p.steps; ++step) {
        float2 unused[1];
        feed.readScales(unused);
        feed.pass(1);
      }
      continue;
    }
    Config::Loop::Sums sums;
    Config::Loop::start(sums, feed, p.steps);
    Config::Loop::finish(sums, feed);
    if (count <= 16 * warp) continue;
    const Tile tile = p.tileOf(piece);
    const int place = 16 * warp + threadIdx.x % 32 / 4;
    const int pairs[] = {p.pairAt(tile, place), p.pairAt(tile, place + 8)};
#pragma unroll
    for (int row = 0; row < 2; ++row) p.store.store({sums, row}, pairs[row], piece % p.across);
    __syncwarp();
  }
}

template <class Store>
__global__ void __launch_bounds__(Config::Tile::kThreads, 1) groupedGemm(const __grid_constant__ Params<Store> p) {
  extern __shared__ __align__(1024) uint8_t memory[];
  auto& shared = *reinterpret_cast<Shared*>(memory);
  const int warp = warpIndex();
  if (threadIdx.x == 0) {
    // Each producer arrives for its copies, and two more times for the weights' halves.
    shared.operands.initialize(128 + 2, kConsumerWarps);
    ptx::prefetchDescriptor(p.weights);
  }
  ptx::publishBarriers();
  ptx::enterGrid();
  if (warp >= kConsumerWarps) {
    ptx::shrinkRegistersTo<40>();
    Producer<Store>(p, shared).run();
  } else {
    ptx::growRegistersTo<232>();
    consume(p, shared, warp);
  }
}

WARPFUSE_KERNELS() {
  addKernel("hopper.gateUp", groupedGemm<HiddenStore>, {Config::Tile::kThreads, sizeof(Shared)});
  addKernel("hopper.down", groupedGemm<ResultStore>, {Config::Tile::kThreads, sizeof(Shared)});
}

}  // namespace
}  // namespace warpfuse::moe
