// Joint attention in 8 bits: INT8 scores, and FP8 probabilities and values. Persistent blocks have one producer and two
// consumer warpgroups. A cluster of two takes neighbouring row tiles; one block fetches the keys for both, and the
// other the values.
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/tma.cuh>
#include <warpfuse/ptx/wgmma.cuh>
#include <warpfuse/ring.cuh>

#include "../last_wave.cuh"
#include "integer_softmax.cuh"

namespace warpfuse::joint {
namespace {

constexpr int kConsumerWarps = 8, kThreads = 32 * kConsumerWarps + 128, kCluster = 2, kDepth = 5;

// `column` runs over batch entries and heads.
struct Work {
  uint32_t wave;
  int column, firstRow, firstTile, endTile;
  LastWave::Piece piece;
};

struct Params {
  CUtensorMap queries, keys, values;  // Of `codes`.
  CUtensorMap out;                    // [batch, queries, heads, 128]
  Codes codes;
  int32_t heads, queryCount, tileCount;
  int32_t pairs, works;  // Pairs of row tiles: in a head, and in all.
  DType dtype;
  LastWave lastWave;
  WARPFUSE_FIELDS(queries, keys, values, out, codes, heads, queryCount, tileCount, pairs, works, dtype, lastWave)

  template <class Visit>
  __device__ void forEachWork(Visit visit) const {
    for (uint32_t wave = 0;; ++wave) {
      const uint32_t index = (wave * gridDim.x + blockIdx.x) / kCluster;
      if (index >= lastWave.indicesFor(works)) return;
      const LastWave::Piece piece = lastWave.pieceAt(index);
      const int firstRow = (piece.work % pairs * kCluster + blockIdx.x % kCluster) * kTileRows;
      visit(Work{wave, piece.work / pairs, firstRow, piece.firstOf(tileCount), piece.endOf(tileCount), piece});
    }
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
  uint32_t tiles = 0;
  p.forEachWork([&](const Work& work) {
    for (int tile = work.firstTile; tile < work.endTile; ++tile, ++tiles) {
      ptx::Barrier& landed = shared.tileRing.waitUntilEmpty(tiles);
      auto& stage = shared.stages[shared.tileRing.stageOf(tiles)];
      landed.arriveExpecting(sizeof stage);
      const int top = tile * (kTileKeys + kValueRows);
      if (blockIdx.x % kCluster == 0) {
        ptx::loadBoxToPair(stage.keys, p.keys, {0, top, work.column}, landed);
      } else {
        ptx::loadBoxToPair(stage.values, p.values, {0, top + kTileKeys, work.column}, landed);
      }
      // The queries' place is free last, so the first tiles go ahead of them.
      if (tile != min(work.firstTile + kDepth - 3, work.endTile - 1)) continue;
      ptx::Barrier& queriesLanded = shared.queryRing.waitUntilEmpty(work.wave);
      queriesLanded.arriveExpecting(sizeof shared.queries);
      ptx::loadBox(shared.queries, p.queries, {0, work.firstRow, work.column}, queriesLanded);
    }
  });
}

class Consumer {
 public:
  __device__ Consumer(const Params& p, Shared& shared, int warp) : p_(p), shared_(shared), warp_(warp) {}

  __device__ void run() {
    p_.forEachWork([&](const Work& work) {
      Total total;
      attend(total, work);
      const int warp = blockIdx.x % kCluster * kConsumerWarps + warp_;
      if (p_.lastWave.join(work.piece, warp, kCluster * kConsumerWarps, total.outputs, total.sums, total.bases))
        store(total, work.column, work.firstRow + 16 * warp_);
    });
    ptx::waitForStoresToRead<0>();
  }

 private:
  static __device__ int lane() { return threadIdx.x % 32; }

  // A tile's scores are searched while the tile before it multiplies its values.
  __device__ void attend(Total& total, const Work& work) {
    const int column = work.column, top = work.firstRow + 16 * warp_;
    const auto* tileScales = reinterpret_cast<const float2*>(p_.codes.tileScales.at(column));
    auto scaleOf = [&](int row) {
      return p_.codes.queryScales.at(column)[min(top + lane() / 4 + row, p_.queryCount - 1)];
    };
    const float queryScales[] = {scaleOf(0), scaleOf(8)};
    Scores scores;
    Probabilities probabilities;
    Product product = {};
    float tops[2];
    float2 scales = tileScales[work.firstTile];

    shared_.queryRing.waitUntilFull(work.wave);
    shared_.tileRing.waitUntilFull(position_);
    scoreAsync(scores, position_);
    Encoder first(queryScales, scales.x);
    ptx::waitForProducts<0>();
    ptx::pin(scores);
    first.findTops(scores, tops);
    first.encode(scores, probabilities);
    shared_.tileRing.waitUntilFull(position_ + (work.firstTile + 1 < work.endTile));
    for (int tile = work.firstTile + 1; tile < work.endTile; ++tile) {
      scoreAsync(scores, position_ + 1);
      const float valueScale = scales.y;
      scales = tileScales[tile];
      keepOrder(position_);
      accumulateAsync(total, product, probabilities);
      total.weigh(tops, valueScale);
      Encoder encoder(queryScales, scales.x);
      ptx::waitForProducts<1>();
      ptx::pin(scores);
      encoder.findTops(scores, tops);
      ptx::pin(tops);
      keepOrder(position_ + 1 + (tile + 1 < work.endTile));
      finishAccumulating(product);
      encoder.encode(scores, probabilities);
    }
    shared_.queryRing.release(work.wave);
    accumulateAsync(total, product, probabilities);
    total.weigh(tops, scales.y);
    finishAccumulating(product);
    total.add(product);
  }

  // Waits for a stage. That is a loop, across which ptxas moves neither products nor the waits for them.
  __device__ void keepOrder(uint32_t position) { shared_.tileRing.waitUntilFull(position); }

  __device__ void scoreAsync(Scores& scores, uint32_t position) {
    const ptx::SharedMatrix queries(shared_.queries[warp_ / 4 * 64]),
        keys(shared_.stages[shared_.tileRing.stageOf(position)].keys);
    ptx::beginProducts();
#pragma unroll
    for (int i = 0; i < 4; ++i) ptx::multiplyAsync(scores, queries + 32 * i, keys + 32 * i, i > 0);
    ptx::commitProducts();
  }

  // The FP8 accumulator drops small terms, so each tile's product stands alone, and the last one is first added in
  // FP32.
  __device__ void accumulateAsync(Total& total, Product& product, const Probabilities& probabilities) {
    const ptx::SharedMatrix values(shared_.stages[shared_.tileRing.stageOf(position_)].values);
    ptx::pin(product);
    total.add(product);
    ptx::pin(total.outputs), ptx::pin(total.sums);
    ptx::beginProducts();
#pragma unroll
    for (int i = 0; i < 4; ++i)
      ptx::multiplyAsync<__nv_fp8_e4m3>(product, probabilities + 4 * i, values + 32 * i, i > 0);
    ptx::commitProducts();
  }

  __device__ void finishAccumulating(Product& product) {
    ptx::waitForProducts<0>();
    ptx::pin(product);
    shared_.tileRing.release(position_++, kCluster);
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

  const Params& p_;
  Shared& shared_;
  const int warp_;
  uint32_t position_ = 0;
};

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
    Consumer(p, shared, warp).run();
  }
  // A block must outlive its partner's arrivals at its barriers.
  __syncwarp();
  ptx::meetCluster();
}

WARPFUSE_KERNELS() { addKernel("joint.hopper", attend, {kThreads, sizeof(Shared)}); }

}  // namespace
}  // namespace warpfuse::joint
