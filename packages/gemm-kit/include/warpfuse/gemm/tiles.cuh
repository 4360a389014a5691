// The Hopper product for many rows: persistent blocks of one producer and two consumer warpgroups, which share a tile
// of 128 rows. A cluster of two takes tiles one above the other, and each block fetches half of the weights for both.
// The warpgroups never wait for each other, so one's epilogue can lie under the other's products.
#pragma once
#include <warpfuse/gemm/main_loops.cuh>
#include <warpfuse/gemm/scale_ring.cuh>
#include <warpfuse/gemm/stream_k.cuh>
#include <warpfuse/gemm/tile_store.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ring.cuh>

namespace warpfuse::tiles {

constexpr int kRows = 128, kConsumerWarps = 8, kThreads = 32 * kConsumerWarps + 128;
constexpr int kLeadBarrier = 1;

struct Params {
  CUtensorMap a, weights[2], out;
  Epilogue epilogue;
  BlockScales blockScales;
  TileOrder order;
  Schedule schedule;
  PartialSums partials;
  uint32_t clusterSize;
  int32_t lead;              // The steps by which the upper warpgroup starts each piece ahead.
  View<float, 2> outScales;  // Where `out` takes FP8 codes.
  WARPFUSE_FIELDS(a, weights, out, epilogue, blockScales, order, schedule, partials, clusterSize, lead, outScales)
};

// Where a product's rows lie. These are a matrix's; a convolution has the same methods for patches of an image.
struct MatrixRows {
  // The `kRows` rows from `top`, at `depth`.
  __device__ void load(void* box, const CUtensorMap& a, int depth, int top, ptx::Barrier& landed) const {
    ptx::loadBox(box, a, {depth, top}, landed);
  }

  __device__ int weightDepthOf(int depth) const { return depth; }

  // The result's row for a warp's first.
  __device__ int resultRowOf(int row) const { return row; }

  __device__ void store(const CUtensorMap& out, int2 corner, const void* box) const {
    ptx::storeBox(out, {corner.x, corner.y}, box);
  }
};

template <class Loop>
struct Shared {
  static constexpr int kHalf = Loop::kColumns / 2,
                       kStages = 192 * 1024 / (kRows * Loop::kRowBytes + 2 * kHalf * kStepBytes);
  static constexpr int kBoxes = Loop::kHasBlockScales ? 1 : 2;

  struct Stage {
    uint8_t a[kRows][Loop::kRowBytes], weights[2][kHalf][kStepBytes];
  } stages[kStages];
  uint8_t boxes[kConsumerWarps][kBoxes * kBoxBytes];
  float2 factors[2][kHalf];
  ScaleRing<Loop::kHasBlockScales ? kRows : 4, 2> scales;
  Ring<kStages> operands;
  Ring<1> factorRing;
};

// A consumer warp's side of the ring.
template <class Loop, class Rows>
struct Feed {
  const Rows& rows;
  Shared<Loop>& shared;
  const int warp;
  const uint32_t clusterSize;
  uint32_t acquired = 0, released = 0, leadEnd = 0, scalesRead = 0;

  // Only in a piece longer than the ring, or the upper warpgroup could reach the barrier twice before the lower.
  __device__ void startPiece(int steps, int lead) {
    if (lead == 0 || steps <= Shared<Loop>::kStages + lead) return;
    if (warp < 4) {
      leadEnd = acquired + lead;
    } else {
      ptx::syncNamed(kLeadBarrier, 32 * kConsumerWarps);
    }
  }

  __device__ const auto& acquireStage() { return shared.stages[shared.operands.waitUntilFull(acquired++)]; }

  __device__ Operands acquire() {
    const auto& stage = acquireStage();
    return {ptx::SharedMatrix(stage.a[warp / 4 * 64]), ptx::SharedMatrix(stage.weights)};
  }

  __device__ void readScales(float (&scales)[4], int step, int steps) {
    if (!Loop::kHasBlockScales) return;
    shared.scales.read(scalesRead, step, steps, [&](const auto& of) {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        scales[i] = of.rows[16 * warp + 8 * (i % 2) + threadIdx.x % 32 / 4] * of.blocks[i / 2];
    });
  }

  __device__ void issued() const {
    if (acquired == leadEnd) ptx::arriveNamed(kLeadBarrier, 32 * kConsumerWarps);
  }

  __device__ void release() { shared.operands.release(released++, clusterSize); }

  // For a warpgroup below the last row, which leaves the tensor cores and their power to the others.
  __device__ void pass(int steps) {
#pragma unroll 1
    for (int step = 0; step < steps; ++step) acquire(), issued(), __syncwarp(), release();
  }
};

template <class Loop, class Rows>
struct Block {
  static constexpr int kHalf = Shared<Loop>::kHalf, kStepDepth = kStepBytes / sizeof(typename Loop::Element);

  const Params& p;
  const Rows& rows;
  Shared<Loop>& shared;
  const int worker, rank, warp, lane;

  // The first result column, and the first row.
  __device__ int2 originOf(const Piece& piece) const {
    int2 place = p.order.placeOf(piece.tile);
    return {place.x * p.epilogue.tileColumns(kHalf), (place.y * int(p.clusterSize) + rank) * kRows};
  }

  __device__ int firstColumnOf(int2 origin, int half) const { return origin.x + p.epilogue.halfStart(half, kHalf); }

  // While the kernel before this one ends. Prefetching later steps too only slows their loads.
  __device__ void prefetchWeights() const {
    Piece piece;
    if (!Pieces(p.schedule, worker).next(piece)) return;
    const int end = min(piece.firstStep + Shared<Loop>::kStages, piece.endStep);
    const int2 origin = originOf(piece);
    for (int step = piece.firstStep; step < end; ++step) {
      for (int half = rank; half < 2; half += p.clusterSize)
        ptx::prefetchBox(p.weights[half], {rows.weightDepthOf(step * kStepDepth), firstColumnOf(origin, half)});
    }
  }

  __device__ void loadStep(int2 origin, int step, uint32_t position) const {
    ptx::Barrier& landed = shared.operands.waitUntilEmpty(position);
    auto& stage = shared.stages[shared.operands.stageOf(position)];
    landed.arriveExpecting(sizeof stage);
    rows.load(stage.a, p.a, step * kStepDepth, origin.y, landed);
    for (int half = rank; half < 2; half += p.clusterSize) {
      const int32_t at[] = {rows.weightDepthOf(step * kStepDepth), firstColumnOf(origin, half)};
      if (p.clusterSize == 2) {
        ptx::loadBoxToPair(stage.weights[half], p.weights[half], at, landed);
      } else {
        ptx::loadBox(stage.weights[half], p.weights[half], at, landed);
      }
    }
  }

  __device__ void loadOperands() const {
    uint32_t position = 0;
    Piece piece;
    for (Pieces pieces(p.schedule, worker); pieces.next(piece);) {
      const int2 origin = originOf(piece);
      for (int step = piece.firstStep; step < piece.endStep; ++step) loadStep(origin, step, position++);
    }
  }

  __device__ void loadBlockScales() const {
    uint32_t position = 0;
    Piece piece;
    for (Pieces pieces(p.schedule, worker); pieces.next(piece);) {
      const int2 origin = originOf(piece);
      shared.scales.load(position, p.blockScales, p.epilogue, origin.y, piece.firstStep, piece.endStep,
                         [&](int half, int step) {
                           return p.blockScales.ofColumn(p.epilogue, half, firstColumnOf(origin, half), step);
                         });
    }
    ptx::waitForWordCopies();
  }

  __device__ void loadFactors(int half) const {
    uint32_t position = 0;
    Piece piece;
    for (Pieces pieces(p.schedule, worker); pieces.next(piece); ++position) {
      const int first = firstColumnOf(originOf(piece), half);
      ptx::Barrier& written = shared.factorRing.sleepUntilEmpty(position);
#pragma unroll 1
      for (int i = lane; i < kHalf; i += 32) shared.factors[half][i] = p.epilogue.columnFactors(half, first + i);
      written.arrive();
    }
  }

  __device__ bool combine(typename Loop::Sums& sums, int sharedTile) const {
    return p.partials.combine<std::is_same_v<typename Loop::Element, e4m3>>(
        sums, p.schedule.workersOf(sharedTile), worker, sharedTile, rank * kConsumerWarps + warp,
        p.clusterSize * kConsumerWarps);
  }

  template <bool GivesCodes, template <int, int, class> class Store>
  __device__ void consume() const {
    Feed<Loop, Rows> feed{rows, shared, warp, p.clusterSize};
    Store<Loop::kColumns, Shared<Loop>::kBoxes, Rows> results(p.epilogue, rows, p.out, shared.factors[0],
                                                              shared.boxes[warp]);
    uint32_t done = 0;
    Piece piece;
    for (Pieces pieces(p.schedule, worker); pieces.next(piece); ++done) {
      int2 origin = originOf(piece);
      const bool hasRows = Loop::kHasBlockScales || rows.resultRowOf(origin.y + warp / 4 * 64) < p.epilogue.rows;
      origin.y = rows.resultRowOf(origin.y + 16 * warp);
      const int row = origin.y + lane / 4, steps = piece.endStep - piece.firstStep;
      const float2 rowScales{p.epilogue.rowScale(row), p.epilogue.rowScale(row + 8)};
      results.prefetch(origin);
      typename Loop::Sums sums;
      feed.startPiece(steps, p.lead);
      if (!uniform(hasRows)) {
        feed.pass(steps);
        shared.factorRing.waitUntilFull(done);
        __syncwarp();
        shared.factorRing.release(done);
        continue;
      }
      Loop::run(sums, feed, steps);

      shared.factorRing.waitUntilFull(done);
      if (origin.y < p.epilogue.rows &&
          (steps == p.schedule.steps || combine(sums, piece.tile - p.schedule.wholeTiles))) {
        if constexpr (GivesCodes) {
          results.storeCodes(sums, origin, p.outScales);
        } else {
          results.store(sums, origin, rowScales);
        }
      }
      __syncwarp();
      shared.factorRing.release(done);
    }
    ptx::waitForStoresToRead<0>();
  }
};

// A block's whole work.
template <class Loop, bool GivesCodes = false, template <int, int, class> class Store = TileStore, class Rows>
__device__ __forceinline__ void multiplyTiles(const Params& p, const Rows& rows) {
  extern __shared__ __align__(1024) uint8_t memory[];
  auto& shared = *reinterpret_cast<Shared<Loop>*>(memory);
  const int warp = warpIndex(), lane = threadIdx.x % 32, role = warp - kConsumerWarps;
  const Block<Loop, Rows> block{p, rows, shared, int(blockIdx.x / p.clusterSize), int(ptx::clusterRank()), warp, lane};
  if (threadIdx.x == 0) {
    shared.operands.initialize(1, kConsumerWarps * p.clusterSize);
    if (Loop::kHasBlockScales) shared.scales.initialize(kConsumerWarps);
    shared.factorRing.initialize(2 * 32, kConsumerWarps);
  }
  if (role == 0 && lane == 0) {
    for (const CUtensorMap* map : {&p.a, &p.weights[0], &p.weights[1], &p.out}) ptx::prefetchDescriptor(*map);
  }
  ptx::publishBarriers();
  if (role == 0 && lane == 0) block.prefetchWeights();
  ptx::enterGrid();

  if (role >= 0) {
    ptx::shrinkRegistersTo<40>();
    if (role < 2) block.loadFactors(role);
    if (role == 2 && lane == 0) block.loadOperands();
    if constexpr (Loop::kHasBlockScales) {
      if (role == 3) block.loadBlockScales();
    }
  } else {
    ptx::growRegistersTo<232>();
    block.template consume<GivesCodes, Store>();
  }
  // A block must outlive its partner's arrivals at its barriers.
  __syncwarp();
  if (p.clusterSize > 1) ptx::meetCluster();
}

template <class Loop, bool GivesCodes>
__global__ void __launch_bounds__(kThreads, 1) gemm(const __grid_constant__ Params p) {
  multiplyTiles<Loop, GivesCodes>(p, MatrixRows{});
}

// Registers `prefix`.128xCOLUMNS.
template <class Loop, bool GivesCodes = false>
void add(const std::string& prefix) {
  addKernel(prefix + ".128x" + std::to_string(Loop::kColumns), gemm<Loop, GivesCodes>,
            {kThreads, sizeof(Shared<Loop>)});
}

}  // namespace warpfuse::tiles
