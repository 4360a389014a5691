// Joint attention in 8 bits: INT8 scores, and FP8 probabilities and values. Persistent blocks have one producer and two
// consumer warpgroups. A cluster of two takes neighbouring row tiles; one block fetches the keys for both, and the
// other the values.
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/tma.cuh>
#include <warpfuse/ptx/wgmma.cuh>
#include <warpfuse/ring.cuh>

#include "integer_softmax.cuh"

namespace warpfuse::joint {
namespace {

constexpr int kConsumerWarps = 8, kThreads = 32 * kConsumerWarps + 128, kCluster = 2, kDepth = 5;

struct Params {
  CUtensorMap queries, keys, values;  // Of `codes`.
  CUtensorMap out;                    // [batch, queries, heads, 128]
  Codes codes;
  int32_t heads, queryCount, tileCount;
  int32_t pairs, works;  // Pairs of row tiles: in a head, and in all.
  DType dtype;
  int32_t turns;
  WARPFUSE_FIELDS(queries, keys, values, out, codes, heads, queryCount, tileCount, pairs, works, dtype, turns)

  // Calls `visit(column, firstRow)` for each of this block's row tiles.
  template <class Visit>
  __device__ void forEachWork(Visit visit) const {
    for (int work = blockIdx.x / kCluster; work < works; work += gridDim.x / kCluster)
      visit(work / pairs, (work % pairs * kCluster + int(blockIdx.x % kCluster)) * kTileRows);
  }
};

struct Shared {
  struct Stage {
    uint8_t keys[kTileKeys][128], values[kValueRows][128];
  } stages[kDepth];
  uint8_t queries[kTileRows][128], boxes[kConsumerWarps][2][16 * 128];
  Ring<kDepth> tileRing;
  Ring<1> queryRing;
};

__device__ void produce(const Params& p, Shared& shared) {
  uint32_t works = 0, tiles = 0;
  p.forEachWork([&](int column, int firstRow) {
    for (int tile = 0; tile < p.tileCount; ++tile, ++tiles) {
      ptx::Barrier& landed = shared.tileRing.waitUntilEmpty(tiles);
      auto& stage = shared.stages[shared.tileRing.stageOf(tiles)];
      landed.arriveExpecting(sizeof stage);
      const int top = tile * (kTileKeys + kValueRows);
      if (blockIdx.x % kCluster == 0) {
        ptx::loadBoxToPair(stage.keys, p.keys, {0, top, column}, landed);
      } else {
        ptx::loadBoxToPair(stage.values, p.values, {0, top + kTileKeys, column}, landed);
      }
      // The queries' place is free last, so the first tiles go ahead of them.
      if (tile != min(kDepth - 3, p.tileCount - 1)) continue;
      ptx::Barrier& queriesLanded = shared.queryRing.waitUntilEmpty(works++);
      queriesLanded.arriveExpecting(sizeof shared.queries);
      ptx::loadBox(shared.queries, p.queries, {0, firstRow, column}, queriesLanded);
    }
  });
}

template <bool kHoldsQueries>
class Consumer {
 public:
  __device__ Consumer(const Params& p, Shared& shared, int warp) : p_(p), shared_(shared), warp_(warp) {}

  __device__ void run() {
    if (warp_ / 4 == 1) passTurn();
    p_.forEachWork([&](int column, int firstRow) {
      Total total;
      attend(total, column, firstRow + 16 * warp_);
      store(total, column, firstRow + 16 * warp_);
    });
    if (warp_ / 4 == 0) takeTurn();
    ptx::waitForStoresToRead<0>();
  }

 private:
  static __device__ int lane() { return threadIdx.x % 32; }

  // A tile's scores are computed and encoded while the tile before it multiplies its values.
  __device__ void attend(Total& total, int column, int top) {
    const auto* tileScales = reinterpret_cast<const float2*>(p_.codes.tileScales.at(column));
    auto scaleOf = [&](int row) {
      return p_.codes.queryScales.at(column)[min(top + lane() / 4 + row, p_.queryCount - 1)];
    };
    const float queryScales[] = {scaleOf(0), scaleOf(8)};
    Scores scores;
    Probabilities probabilities;
    Product product;
    float tops[2], nextTops[2];
    float2 scales = tileScales[0];
    auto encode = [&] {
      ptx::pin(scores);
      for (int half = 0; half < 2; ++half) nextTops[half] = encodeRow(scores, half, queryScales[half] * scales.x);
    };
    auto advance = [&] {
      gatherCodes(probabilities, scores);
      tops[0] = nextTops[0], tops[1] = nextTops[1];
    };
    auto addProduct = [&](float valueScale) {
      ptx::waitForProducts<0>();
      ptx::pin(product);
      shared_.tileRing.empty[shared_.tileRing.stageOf(tiles_++)].arriveAt(lane() % kCluster, lane() < kCluster);
      total.add(product, tops, valueScale);
    };

    shared_.queryRing.waitUntilFull(works_);
    if constexpr (kHoldsQueries) {
      for (int i = 0; i < 4; ++i)
        ptx::loadMatrices(queries_[i], shared_.queries[0] + swizzled(16 * warp_ + lane() % 16, 2 * i + lane() / 16));
    }
    takeTurn();
    scoreAsync(scores, tiles_);
    passTurn();
    ptx::waitForProducts<0>();
    encode();
    advance();
    for (int tile = 1; tile < p_.tileCount; ++tile) {
      const float valueScale = scales.y;
      scales = tileScales[tile];
      takeTurn();
      scoreAsync(scores, tiles_ + 1);
      multiplyValuesAsync(product, probabilities);
      passTurn();
      ptx::waitForProducts<1>();
      encode();
      // ptxas lifts the next wait above the encoding unless a loop lies between them. This one ends at once.
      ptx::pin(scores);
      shared_.tileRing.waitUntilFull(tiles_);
      addProduct(valueScale);
      advance();
    }
    shared_.queryRing.release(works_++);
    takeTurn();
    multiplyValuesAsync(product, probabilities);
    passTurn();
    addProduct(scales.y);
  }

  __device__ void scoreAsync(Scores& scores, uint32_t position) {
    const ptx::SharedMatrix keys(shared_.stages[shared_.tileRing.waitUntilFull(position)].keys);
    ptx::beginProducts();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (kHoldsQueries) {
        ptx::multiplyAsync(scores, queries_[i], keys + 32 * i, i > 0);
      } else {
        ptx::multiplyAsync(scores, ptx::SharedMatrix(shared_.queries[warp_ / 4 * 64]) + 32 * i, keys + 32 * i, i > 0);
      }
    }
    ptx::commitProducts();
  }

  __device__ void multiplyValuesAsync(Product& product, const Probabilities& probabilities) {
    const ptx::SharedMatrix values(shared_.stages[shared_.tileRing.stageOf(tiles_)].values);
    ptx::beginProducts();
#pragma unroll
    for (int i = 0; i < 4; ++i)
      ptx::multiplyAsync<__nv_fp8_e4m3>(product, probabilities + 4 * i, values + 32 * i, i > 0);
    ptx::commitProducts();
  }

  __device__ void store(const Total& total, int column, int top) {
    const float factors[] = {ptx::reciprocalApproximate(total.sums[0]), ptx::reciprocalApproximate(total.sums[1])};
    auto& boxes = shared_.boxes[warp_];
    if (lane() == 0) ptx::waitForStoresToRead<0>();
    __syncwarp();
#pragma unroll
    for (int piece = 0; piece < 16; piece += 2) {
      uint32_t pairs[4];
      for (int i = 0; i < 4; ++i) {
        const float* two = total.outputs + 4 * piece + 2 * i;
        pairs[i] = packPair(p_.dtype, two[0] * factors[i % 2], two[1] * factors[i % 2]);
      }
      ptx::storeMatrices(boxes[piece / 8] + swizzled(lane() % 16, piece % 8 + lane() / 16), pairs);
    }
    ptx::fenceForAsyncReads();
    __syncwarp();
    for (int half = 0; half < 2 && lane() == 0; ++half)
      ptx::storeBox(p_.out, {64 * half, column % p_.heads, top, column / p_.heads}, boxes[half]);
  }

  __device__ void takeTurn() const {
    if (p_.turns) ptx::syncNamed(1 + warp_ / 4, 256);
  }
  __device__ void passTurn() const {
    if (p_.turns) ptx::arriveNamed(2 - warp_ / 4, 256);
  }

  const Params& p_;
  Shared& shared_;
  const int warp_;
  uint32_t works_ = 0, tiles_ = 0, queries_[4][4];
};

template <bool kHoldsQueries>
__global__ void __launch_bounds__(kThreads, 1) attend(const __grid_constant__ Params p) {
  extern __shared__ __align__(1024) uint8_t memory[];
  auto& shared = *reinterpret_cast<Shared*>(memory);
  const int warp = warpIndex();
  if (threadIdx.x == 0) {
    shared.tileRing.initialize(1, kConsumerWarps * kCluster);
    shared.queryRing.initialize(1, kConsumerWarps);
    for (const CUtensorMap* map : {&p.queries, &p.keys, &p.values, &p.out}) ptx::prefetchDescriptor(*map);
  }
  ptx::publishBarriers();
  ptx::enterGrid();

  if (warp >= kConsumerWarps) {
    ptx::shrinkRegistersTo<24>();
    if (threadIdx.x == 32 * kConsumerWarps) produce(p, shared);
  } else {
    ptx::growRegistersTo<240>();
    Consumer<kHoldsQueries>(p, shared, warp).run();
  }
  // A block must outlive its partner's arrivals at its barriers.
  __syncwarp();
  ptx::meetCluster();
}

WARPFUSE_KERNELS() {
  addKernel("joint.hopper", attend<false>, {kThreads, sizeof(Shared)});
  addKernel("joint.hopperq", attend<true>, {kThreads, sizeof(Shared)});
}

}  // namespace
}  // namespace warpfuse::joint
