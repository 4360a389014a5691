// The Hopper GEMM for many rows: persistent blocks of one producer warpgroup, and a consumer warpgroup for each 64 rows
// of a tile. A cluster of two takes tiles one above the other, and each block fetches half of the weights for both.
// The warpgroups never wait for each other, so one's epilogue can lie under the other's products.
#pragma once
#include <warpfuse/gemm/main_loops.cuh>
#include <warpfuse/gemm/scale_ring.cuh>
#include <warpfuse/gemm/stream_k.cuh>
#include <warpfuse/gemm/tile_store.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ring.cuh>

namespace warpfuse::tiles {

template <int Rows, int Columns>
struct TileShape {
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static constexpr int kConsumerWarps = Rows / 16;
  static constexpr int kThreads = 32 * kConsumerWarps + 128;
};

template <class Scheduler>
struct Params {
  CUtensorMap a;
  CUtensorMap weights[2];  // For each half of a tile.
  CUtensorMap out;
  Epilogue epilogue;
  BlockScales blockScales;
  Scheduler scheduler;
  uint32_t clusterSize;
  View<float, 2> outScales;  // Where `out` takes FP8 codes.
  WARPFUSE_FIELDS(a, weights, out, epilogue, blockScales, scheduler, clusterSize, outScales)
};

// Where a GEMM's rows lie. These are a matrix's; a convolution has the same methods for patches of an image.
struct MatrixRows {
  // A tile's rows from `top`, at `depth`.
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

// What a tiled GEMM is made of. A kernel that differs in more derives from this, and names its own parts.
template <class Shape, class MainLoop, class TileScheduler = StreamKScheduler>
struct Config {
  using Tile = Shape;
  using Loop = MainLoop;  // See main_loops.cuh.
  using Scheduler = TileScheduler;
  using Rows = MatrixRows;
  template <int Columns, int Boxes, class AnyRows>
  using Store = TileStore<Columns, Boxes, AnyRows>;
  static constexpr bool kGivesCodes = false;
};

// For operands whose accumulator loses nothing.
template <class T, int Columns>
using PlainConfig = Config<TileShape<128, Columns>, PlainLoop<T, Columns>>;

template <class Config>
struct Shared {
  using Loop = typename Config::Loop;
  static constexpr int kRows = Config::Tile::kRows;
  static constexpr int kConsumerWarps = Config::Tile::kConsumerWarps;
  static constexpr int kHalf = Config::Tile::kColumns / 2;
  static constexpr int kStages = 192 * 1024 / (kRows * Loop::kRowBytes + 2 * kHalf * kStepBytes);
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
template <class Config>
struct Feed {
  using Loop = typename Config::Loop;

  const typename Config::Rows& rows;
  Shared<Config>& shared;
  const int warp;
  const uint32_t clusterSize;
  uint32_t acquired = 0;
  uint32_t released = 0;
  uint32_t scalesRead = 0;
  int firstRow = 0;  // The warp's, in the current piece. With `firstStep`, for a loop that fetches scales of its own.
  int firstStep = 0;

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

  __device__ void release() { shared.operands.release(released++, clusterSize); }

  // For a warpgroup below the last row, which leaves the tensor cores and their power to the others.
  __device__ void pass(int steps) {
#pragma unroll 1
    for (int step = 0; step < steps; ++step) acquire(), __syncwarp(), release();
  }
};

template <class Config>
struct Block {
  using Loop = typename Config::Loop;
  using Rows = typename Config::Rows;
  using Pieces = typename Config::Scheduler::Pieces;
  static constexpr int kRows = Config::Tile::kRows;
  static constexpr int kConsumerWarps = Config::Tile::kConsumerWarps;
  static constexpr int kHalf = Shared<Config>::kHalf;
  static constexpr int kStepDepth = kStepBytes / sizeof(typename Loop::Element);

  const Params<typename Config::Scheduler>& p;
  const Rows& rows;
  Shared<Config>& shared;
  const int worker;
  const int rank;
  const int warp;
  const int lane;

  // The first result column, and the first row.
  __device__ int2 originOf(const Piece& piece) const {
    int2 place = p.scheduler.placeOf(piece);
    return {place.x * p.epilogue.tileColumns(kHalf), (place.y * int(p.clusterSize) + rank) * kRows};
  }

  __device__ int firstColumnOf(int2 origin, int half) const { return origin.x + p.epilogue.halfStart(half, kHalf); }

  // While the kernel before this one ends. Prefetching later steps too only slows their loads.
  __device__ void prefetchWeights() const {
    Piece piece;
    if (!Pieces(p.scheduler, worker).next(piece)) return;
    const int end = min(piece.firstStep + Shared<Config>::kStages, piece.endStep);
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
    for (Pieces pieces(p.scheduler, worker); pieces.next(piece);) {
      const int2 origin = originOf(piece);
      for (int step = piece.firstStep; step < piece.endStep; ++step) loadStep(origin, step, position++);
    }
  }

  __device__ void loadBlockScales() const {
    uint32_t position = 0;
    Piece piece;
    for (Pieces pieces(p.scheduler, worker); pieces.next(piece);) {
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
    for (Pieces pieces(p.scheduler, worker); pieces.next(piece); ++position) {
      const int first = firstColumnOf(originOf(piece), half);
      ptx::Barrier& written = shared.factorRing.sleepUntilEmpty(position);
#pragma unroll 1
      for (int i = lane; i < kHalf; i += 32) shared.factors[half][i] = p.epilogue.columnFactors(half, first + i);
      written.arrive();
    }
  }

  __device__ bool join(typename Loop::Sums& sums, const Piece& piece) const {
    return p.scheduler.template join<std::is_same_v<typename Loop::Element, e4m3>>(
        sums, piece, worker, rank * kConsumerWarps + warp, p.clusterSize * kConsumerWarps);
  }

  __device__ void consume() const {
    using Store = typename Config::template Store<Config::Tile::kColumns, Shared<Config>::kBoxes, Rows>;
    Feed<Config> feed{rows, shared, warp, p.clusterSize};
    Store results(p.epilogue, rows, p.out, shared.factors[0], shared.boxes[warp]);
    uint32_t done = 0;
    Piece piece;
    for (Pieces pieces(p.scheduler, worker); pieces.next(piece); ++done) {
      int2 origin = originOf(piece);
      const bool hasRows = Loop::kHasBlockScales || rows.resultRowOf(origin.y + warp / 4 * 64) < p.epilogue.rows;
      origin.y = rows.resultRowOf(origin.y + 16 * warp);
      const int row = origin.y + lane / 4, steps = piece.endStep - piece.firstStep;
      const float2 rowScales{p.epilogue.rowScale(row), p.epilogue.rowScale(row + 8)};
      results.prefetch(origin);
      typename Loop::Sums sums;
      if (!uniform(hasRows)) {
        feed.pass(steps);
        shared.factorRing.waitUntilFull(done);
        __syncwarp();
        shared.factorRing.release(done);
        continue;
      }
      feed.firstRow = origin.y;
      feed.firstStep = piece.firstStep;
      Loop::run(sums, feed, steps);

      shared.factorRing.waitUntilFull(done);
      if (origin.y < p.epilogue.rows && (p.scheduler.isWhole(piece) || join(sums, piece))) {
        if constexpr (Config::kGivesCodes) {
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
template <class Config>
__device__ __forceinline__ void multiplyTiles(const Params<typename Config::Scheduler>& p,
                                              const typename Config::Rows& rows) {
  using Loop = typename Config::Loop;
  constexpr int kConsumerWarps = Config::Tile::kConsumerWarps;
  extern __shared__ __align__(1024) uint8_t memory[];
  auto& shared = *reinterpret_cast<Shared<Config>*>(memory);
  const int warp = warpIndex(), lane = threadIdx.x % 32, role = warp - kConsumerWarps;
  const Block<Config> block{p, rows, shared, int(blockIdx.x / p.clusterSize), int(ptx::clusterRank()), warp, lane};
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
    block.consume();
  }
  // A block must outlive its partner's arrivals at its barriers.
  __syncwarp();
  if (p.clusterSize > 1) ptx::meetCluster();
}

template <class Config>
__global__ void __launch_bounds__(Config::Tile::kThreads, 1)
    gemm(const __grid_constant__ Params<typename Config::Scheduler> p) {
  multiplyTiles<Config>(p, MatrixRows{});
}

// Registers `kernel` as `prefix`.ROWSxCOLUMNS.
template <class Config, class KernelParams = Params<typename Config::Scheduler>>
void add(const std::string& prefix, void (*kernel)(KernelParams) = gemm<Config>) {
  using Tile = typename Config::Tile;
  addKernel(prefix + "." + std::to_string(Tile::kRows) + "x" + std::to_string(Tile::kColumns), kernel,
            {Tile::kThreads, sizeof(Shared<Config>)});
}

}  // namespace warpfuse::tiles
