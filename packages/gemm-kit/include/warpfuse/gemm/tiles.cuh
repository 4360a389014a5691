// The Hopper GEMM for many rows: persistent, warp-specialised blocks. A cluster of two takes tiles one above the other,
// and each block fetches half of the weights for both. The consumer warpgroups never wait for each other.
#pragma once
#include <warpfuse/gemm/stream_k.cuh>
#include <warpfuse/gemm/tile_stages.cuh>
#include <warpfuse/gemm/tile_store.cuh>
#include <warpfuse/ptx/grid.cuh>

namespace warpfuse::tiles {

// What a tiled GEMM is made of. A kernel that differs in more derives from this, and names its own parts.
template <class Shape, class MainLoop, class TileScheduler = StreamKScheduler>
struct Config {
  using Tile = Shape;
  using Loop = MainLoop;  // See main_loops.cuh.
  using Scheduler = TileScheduler;
  using Rows = MatrixRows;
  template <class Self>
  using Store = TileStore<Self>;
  // The columns of 16-bit results that are staged at once. The widest tile gains more from a fourth stage of operands.
  static constexpr int kStagedColumns = Shape::kColumns < 256 ? Shape::kColumns : MainLoop::kHasBlockScales ? 64 : 128;
};

// For operands whose accumulator loses nothing.
template <class T, int Columns>
using PlainConfig = Config<TileShape<128, Columns>, PlainLoop<T, Columns>>;

template <class Config>
struct Block {
  using Tile = typename Config::Tile;
  using Loop = typename Config::Loop;
  using Pieces = typename Config::Scheduler::Pieces;
  static constexpr int kStages = Shared<Config>::kStages;
  static constexpr int kStepDepth = kStepBytes / sizeof(typename Loop::Element);

  const Params<typename Config::Scheduler>& p;
  const typename Config::Rows& rows;
  Shared<Config>& shared;
  const int warp = warpIndex();
  const int lane = threadIdx.x % 32;
  const int worker = blockIdx.x >> (p.clusterSize - 1);
  const int rank = ptx::clusterRank();

  // The first result column, and the first row.
  __device__ int2 originOf(const Piece& piece) const {
    const int2 place = p.scheduler.placeOf(piece);
    return {place.x * p.epilogue.tileColumns(Tile::kHalf), (place.y * int(p.clusterSize) + rank) * Tile::kRows};
  }

  __device__ int firstColumnOf(int2 origin, int half) const {
    return origin.x + p.epilogue.halfStart(half, Tile::kHalf);
  }

  // While the kernel before this one ends. Prefetching later steps too only slows their loads.
  __device__ void prefetchWeights() const {
    Piece piece;
    if (!Pieces(p.scheduler, worker).next(piece)) return;
    const int end = min(piece.firstStep + kStages, piece.endStep);
    const int2 origin = originOf(piece);
    for (int step = piece.firstStep; step < end; ++step) {
      for (int half = rank; half < 2; half += p.clusterSize)
        ptx::prefetchBox(p.weights[half], {rows.weightDepthOf(step * kStepDepth), firstColumnOf(origin, half)});
    }
  }

  __device__ void loadStep(typename Shared<Config>::Stage& stage, int2 origin, int step, ptx::Barrier& landed) const {
    rows.load(stage.a, p.a, step * kStepDepth, origin.y, landed);
    const int depth = rows.weightDepthOf(step * kStepDepth);
    if (p.clusterSize == 2) {
      ptx::loadBoxToPair(stage.weights[rank], p.weights[rank], {depth, firstColumnOf(origin, rank)}, landed);
      return;
    }
    for (int half = 0; half < 2; ++half)
      ptx::loadBox(stage.weights[half], p.weights[half], {depth, firstColumnOf(origin, half)}, landed);
  }

  __device__ void loadScales(typename Shared<Config>::Scales& scales, int2 origin, int step,
                             ptx::Barrier& landed) const {
    const int firstStep = step / ScaleMaps::kSteps * ScaleMaps::kSteps;
    const int block = origin.x / 128;
    const int secondBlock = block + (p.epilogue.isSwiglu() ? p.blockScales.upBlocks : 1);
    ptx::loadBox(scales.rows, p.blockScales.a, {firstStep, origin.y}, landed);
    ptx::loadBox(&scales.blocks[0], p.blockScales.weights, {firstStep, block}, landed);
    ptx::loadBox(&scales.blocks[1], p.blockScales.weights, {firstStep, secondBlock}, landed);
  }

  // For one thread.
  __device__ void produce() const {
    Cursor place;
    Cursor scaleSlot;
    Piece piece;
    for (Pieces pieces(p.scheduler, worker); pieces.next(piece);) {
      const int2 origin = originOf(piece);
#pragma unroll 1
      for (int step = piece.firstStep; step < piece.endStep; ++step, place.advance(kStages)) {
        const bool hasScales = Loop::kHasBlockScales && (step == piece.firstStep || step % ScaleMaps::kSteps == 0);
        ptx::Barrier& landed = shared.operands.full[place.stage];
        shared.operands.empty[place.stage].wait(place.parity ^ 1);
        landed.arriveExpecting(sizeof shared.stages[0] + hasScales * Shared<Config>::Scales::kLoadedBytes);
        loadStep(shared.stages[place.stage], origin, step, landed);
        if constexpr (Loop::kHasBlockScales) {
          if (hasScales) loadScales(shared.scales[scaleSlot.stage], origin, step, landed), scaleSlot.advance(kStages);
        }
      }
    }
  }

  // For one warp.
  __device__ void loadFactors(int half) const {
    uint32_t position = 0;
    Piece piece;
    for (Pieces pieces(p.scheduler, worker); pieces.next(piece); ++position) {
      const int first = firstColumnOf(originOf(piece), half);
      ptx::Barrier& written = shared.factorRing.sleepUntilEmpty(position);
#pragma unroll 1
      for (int i = lane; i < Tile::kHalf; i += 32) shared.factors[half][i] = p.epilogue.columnFactors(half, first + i);
      written.arrive();
    }
  }

  __device__ bool join(typename Loop::Sums& sums, const Piece& piece) const {
    return p.scheduler.template join<std::is_same_v<typename Loop::Element, e4m3>>(
        sums, piece, worker, rank * Tile::kConsumerWarps + warp, p.clusterSize * Tile::kConsumerWarps);
  }

  __device__ int firstBlockColumnsOf(int2 origin) const {
    if (Tile::kHalf == 128) return 128;
    return p.epilogue.isSwiglu() ? Tile::kHalf : 128 - origin.x % 128;
  }

  __device__ void consume() const {
    Feed<Config> feed(rows, shared, warp, p.clusterSize);
    typename Shared<Config>::Store results(p, rows, shared.factors[0], shared.staging[warp]);
    Pieces pieces(p.scheduler, worker);
    Piece next{};
    bool hasNext = pieces.next(next);
    int2 nextOrigin = originOf(next);
    for (uint32_t done = 0; hasNext; ++done) {
      const Piece piece = next;
      const int steps = piece.endStep - piece.firstStep;
      const int2 origin{nextOrigin.x, rows.resultRowOf(nextOrigin.y + 16 * warp)};
      const bool hasRows = Loop::kHasBlockScales || rows.resultRowOf(nextOrigin.y + warp / 4 * 64) < p.epilogue.rows;
      auto lookAhead = [&] {
        hasNext = pieces.next(next);
        nextOrigin = originOf(next);
        shared.factorRing.waitUntilFull(done);
      };
      if (uniform(hasRows)) {
        Loop loop;
        typename Loop::Sums sums;
        results.prefetch(origin);
        feed.startPiece(origin.y, piece.firstStep, firstBlockColumnsOf(origin));
        loop.start(sums, feed, steps);
        lookAhead();
        loop.finish(sums, feed);
        if (origin.y < p.epilogue.rows && (p.scheduler.isWhole(piece) || join(sums, piece)))
          results.store(sums, origin);
      } else {
        feed.pass(steps);
        lookAhead();
      }
      __syncwarp();
      shared.factorRing.release(done);
      __syncwarp();
    }
    ptx::waitForStoresToRead<0>();
  }
};

// A block's whole work.
template <class Config>
__device__ __forceinline__ void multiplyTiles(const Params<typename Config::Scheduler>& p,
                                              const typename Config::Rows& rows) {
  constexpr int kConsumerWarps = Config::Tile::kConsumerWarps;
  extern __shared__ __align__(1024) uint8_t memory[];
  auto& shared = *reinterpret_cast<Shared<Config>*>(memory);
  const Block<Config> block{p, rows, shared};
  const int role = block.warp - kConsumerWarps;
  if (threadIdx.x == 0) {
    shared.operands.initialize(1, kConsumerWarps * p.clusterSize);
    shared.factorRing.initialize(2 * 32, kConsumerWarps);
  }
  if (role == 0 && ptx::electOne()) {
    for (const CUtensorMap* map : {&p.a, &p.weights[0], &p.weights[1], &p.out}) ptx::prefetchDescriptor(*map);
    if (Config::Loop::kHasBlockScales) {
      for (const CUtensorMap* map : {&p.blockScales.a, &p.blockScales.weights}) ptx::prefetchDescriptor(*map);
    }
  }
  ptx::publishBarriers();
  if (role == 0 && ptx::electOne()) block.prefetchWeights();
  ptx::enterGrid();

  if (role >= 0) {
    ptx::shrinkRegistersTo<40>();
    if (role < 2) block.loadFactors(role);
    if (role == 2 && ptx::electOne()) block.produce();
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
  static_assert(sizeof(Shared<Config>) <= 227 * 1024);
  addKernel(prefix + "." + std::to_string(Tile::kRows) + "x" + std::to_string(Tile::kColumns), kernel,
            {Tile::kThreads, sizeof(Shared<Config>)});
}

}  // namespace warpfuse::tiles
