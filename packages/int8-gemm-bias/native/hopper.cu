// The Hopper product: persistent blocks of one producer and two consumer warpgroups, which share a tile of 128 rows.
// A cluster of two takes tiles one above the other, and each block fetches half of the weights for both.
// Each warp stores its own 16 rows through TMA, so no warp waits for another and the stores overlap the next tile.
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/tma.cuh>
#include <warpfuse/ptx/wgmma.cuh>
#include <warpfuse/ring.cuh>

#include <warpfuse/gemm/epilogue.cuh>
#include <warpfuse/gemm/schedule.cuh>

namespace warpfuse {
namespace {

constexpr int kRows = 128, kDepth = 128;
constexpr int kConsumerWarps = 8, kThreads = 32 * kConsumerWarps + 128;
constexpr int kBoxBytes = 16 * 128;  // One store: a warp's rows, 128 bytes wide.

struct Params {
  CUtensorMap a, weights[2], out;
  Epilogue epilogue;
  TileOrder order;
  Schedule schedule;
  int4* partials;     // Stream-K: [workers + sharedTiles, clusterSize, warps, sums / 4, lanes]
  int32_t* arrivals;  // Stream-K: [sharedTiles, clusterSize, warps], zero at the start and the end.
  uint32_t clusterSize;
  WARPFUSE_FIELDS(a, weights, out, epilogue, order, schedule, partials, arrivals, clusterSize)
};

template <int Columns>
struct Shared {
  static constexpr int kStages = 192 * 1024 / ((kRows + Columns) * kDepth);

  struct Stage {
    uint8_t a[kRows][kDepth], weights[2][Columns / 2][kDepth];
  } stages[kStages];
  uint8_t boxes[kConsumerWarps][2][kBoxBytes];
  float2 factors[2][Columns / 2];
  Ring<kStages> operands;
  Ring<1> factorRing;
};

template <int Columns>
struct Block {
  static constexpr int kHalf = Columns / 2;
  using Sums = int32_t[Columns / 2];

  const Params& p;
  Shared<Columns>& shared;
  const int worker, rank, warp, lane;

  // The first result column, and the first row.
  __device__ int2 originOf(const Piece& piece) const {
    int2 place = p.order.placeOf(piece.tile);
    return {place.x * p.epilogue.tileColumns(kHalf), (place.y * int(p.clusterSize) + rank) * kRows};
  }

  __device__ void loadOperands() const {
    uint32_t position = 0;
    Piece piece;
    for (Pieces pieces(p.schedule, worker); pieces.next(piece);) {
      const int2 origin = originOf(piece);
      for (int step = piece.firstStep; step < piece.endStep; ++step, ++position) {
        ptx::Barrier& landed = shared.operands.waitUntilEmpty(position);
        auto& stage = shared.stages[shared.operands.stageOf(position)];
        landed.arriveExpecting(sizeof stage);
        ptx::loadBox(stage.a, p.a, {step * kDepth, origin.y}, landed);
        for (int half = rank; half < 2; half += p.clusterSize) {
          const int32_t at[] = {step * kDepth, origin.x + p.epilogue.halfStart(half, kHalf)};
          if (p.clusterSize == 2) {
            ptx::loadBoxToPair(stage.weights[half], p.weights[half], at, landed);
          } else {
            ptx::loadBox(stage.weights[half], p.weights[half], at, landed);
          }
        }
      }
    }
  }

  __device__ void loadFactors(int half) const {
    uint32_t position = 0;
    Piece piece;
    for (Pieces pieces(p.schedule, worker); pieces.next(piece); ++position) {
      const int first = originOf(piece).x + p.epilogue.halfStart(half, kHalf);
      ptx::Barrier& written = shared.factorRing.waitUntilEmpty(position);
#pragma unroll 1
      for (int i = lane; i < kHalf; i += 32) shared.factors[half][i] = p.epilogue.columnFactors(half, first + i);
      written.arrive();
    }
  }

  // One step's products run while the next step's are issued.
  __device__ void multiply(Sums& sums, int steps, uint32_t& position) const {
    for (int step = 0; step < steps; ++step, ++position) {
      const auto& stage = shared.stages[shared.operands.waitUntilFull(position)];
      const ptx::SharedMatrix a(stage.a[warp / 4 * 64]), weights(stage.weights);
      ptx::beginProducts();
#pragma unroll
      for (int k = 0; k < kDepth; k += 32) ptx::multiplyAsync(sums, a + k, weights + k, step > 0 || k > 0);
      ptx::commitProducts();
      ptx::waitForProducts<1>();
      if (step > 0) shared.operands.release(position - 1, p.clusterSize);
    }
    ptx::waitForProducts<0>();
    ptx::pin(sums);
    shared.operands.release(position - 1, p.clusterSize);
  }

  // Stream-K. A warp that finds others still to come leaves its sums and goes on; the last one gathers them all.
  // Nobody waits for anybody. True in the warp that then holds the total.
  __device__ bool combine(Sums& sums, int sharedTile) const {
    constexpr int kVectors = Columns / 8;
    const int2 workers = p.schedule.workersOf(sharedTile);
    const int others = workers.y - workers.x;
    auto indexOf = [&](int slot) { return (slot * p.clusterSize + rank) * kConsumerWarps + warp; };
    auto partialOf = [&](int owner) { return p.partials + indexOf(owner + sharedTile) * kVectors * 32 + lane; };
    int32_t* arrivals = p.arrivals + indexOf(sharedTile);

    if (__shfl_sync(~0u, __ldcg(arrivals), 0) < others) {
#pragma unroll
      for (int i = 0; i < kVectors; ++i) {
        __stcg(partialOf(worker) + 32 * i, {sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]});
      }
      __threadfence();
      __syncwarp();
      if (__shfl_sync(~0u, lane == 0 ? atomicAdd(arrivals, 1) : 0, 0) < others) return false;
    }
    __threadfence();
    if (lane == 0) *arrivals = 0;
    for (int other = workers.x; other <= workers.y; ++other) {
      if (other == worker) continue;
#pragma unroll
      for (int i = 0; i < kVectors; ++i) {
        const int4 part = __ldcg(partialOf(other) + 32 * i);
        sums[4 * i] += part.x, sums[4 * i + 1] += part.y, sums[4 * i + 2] += part.z, sums[4 * i + 3] += part.w;
      }
    }
    return true;
  }

  // The lane's four values of the 8 weight rows numbered `group`: two of the upper row, then two of the lower.
  __device__ float4 dequantized(const Sums& sums, int group, float2 rowScales) const {
    const float4 two = reinterpret_cast<const float4*>(shared.factors)[4 * group + lane % 4];
    const float2 left{two.x, two.y}, right{two.z, two.w};
    return {dequantize(sums[4 * group], rowScales.x, left), dequantize(sums[4 * group + 1], rowScales.x, right),
            dequantize(sums[4 * group + 2], rowScales.y, left), dequantize(sums[4 * group + 3], rowScales.y, right)};
  }

  template <class Out, bool kIsSwiglu>
  __device__ void store(const Sums& sums, int2 origin, float2 rowScales) const {
    constexpr int kBoxColumns = 128 / sizeof(Out), kBoxes = (kIsSwiglu ? kHalf : Columns) / kBoxColumns;
    auto results = [&](int group) {
      const float4 y = dequantized(sums, group, rowScales);
      if constexpr (!kIsSwiglu) return y;
      const float4 up = dequantized(sums, group % (kHalf / 8) + kHalf / 8, rowScales);
      return float4{swiglu(y.x, up.x), swiglu(y.y, up.y), swiglu(y.z, up.z), swiglu(y.w, up.w)};
    };
#pragma unroll
    for (int i = 0; i < kBoxes; ++i) {
      uint8_t* box = shared.boxes[warp][i % 2];
      if (lane == 0) ptx::waitForStoresToRead<(kBoxes > 1)>();
      __syncwarp();
#pragma unroll
      for (int group = 0; group < kBoxColumns / 8; group += 2) {
        const float4 y[] = {results(i * kBoxColumns / 8 + group), results(i * kBoxColumns / 8 + group + 1)};
        if constexpr (sizeof(Out) == 2) {
          const uint32_t pairs[] = {packPair<Out>(y[0].x, y[0].y), packPair<Out>(y[0].z, y[0].w),
                                    packPair<Out>(y[1].x, y[1].y), packPair<Out>(y[1].z, y[1].w)};
          ptx::storeMatrices(box + swizzled(lane % 16, group + lane / 16), pairs);
        } else {
          for (int j = 0; j < 2; ++j) {
            uint8_t* upper = box + swizzled(lane / 4, 2 * (group + j) + lane % 4 / 2) + 8 * (lane % 2);
            *reinterpret_cast<float2*>(upper) = {y[j].x, y[j].y};
            *reinterpret_cast<float2*>(upper + 8 * 128) = {y[j].z, y[j].w};
          }
        }
      }
      ptx::fenceForAsyncReads();
      __syncwarp();
      if (lane == 0) ptx::storeBox(p.out, {origin.x + i * kBoxColumns, origin.y + 16 * warp}, box);
    }
  }

  template <bool kIsSwiglu>
  __device__ void storeAsDType(const Sums& sums, int2 origin, float2 rowScales) const {
    // The narrowest tile has too few SwiGLU results to fill a box, and is never planned for them.
    if constexpr (!kIsSwiglu || Columns > 64) {
      switch (p.epilogue.dtype) {
        case DType::Bfloat16: return store<bfloat16, kIsSwiglu>(sums, origin, rowScales);
        case DType::Float16: return store<float16, kIsSwiglu>(sums, origin, rowScales);
        default: return store<float, kIsSwiglu>(sums, origin, rowScales);
      }
    }
  }

  __device__ void consume() const {
    uint32_t position = 0, done = 0;
    Piece piece;
    for (Pieces pieces(p.schedule, worker); pieces.next(piece); ++done) {
      const int2 origin = originOf(piece);
      const int row = origin.y + 16 * warp + lane / 4, steps = piece.endStep - piece.firstStep;
      const float2 rowScales{p.epilogue.rowScale(row), p.epilogue.rowScale(row + 8)};
      Sums sums;
      multiply(sums, steps, position);

      shared.factorRing.waitUntilFull(done);
      const bool hasRows = origin.y + 16 * warp < p.epilogue.rows;
      if (hasRows && (steps == p.schedule.steps || combine(sums, piece.tile - p.schedule.wholeTiles))) {
        p.epilogue.isSwiglu() ? storeAsDType<true>(sums, origin, rowScales)
                              : storeAsDType<false>(sums, origin, rowScales);
      }
      __syncwarp();
      shared.factorRing.release(done);
    }
    ptx::waitForStoresToRead<0>();
  }
};

template <int Columns>
__global__ void __launch_bounds__(kThreads, 1) hopperGemm(const __grid_constant__ Params p) {
  extern __shared__ __align__(1024) uint8_t memory[];
  auto& shared = *reinterpret_cast<Shared<Columns>*>(memory);
  const int warp = warpIndex(), lane = threadIdx.x % 32;
  const Block<Columns> block{p, shared, int(blockIdx.x / p.clusterSize), int(ptx::clusterRank()), warp, lane};
  if (threadIdx.x == 0) {
    shared.operands.initialize(1, kConsumerWarps * p.clusterSize);
    shared.factorRing.initialize(2 * 32, kConsumerWarps);
  }
  if (threadIdx.x == 32 * kConsumerWarps) {
    for (const CUtensorMap* map : {&p.a, &p.weights[0], &p.weights[1], &p.out}) ptx::prefetchDescriptor(*map);
  }
  ptx::publishBarriers();
  ptx::enterGrid();

  if (warp >= kConsumerWarps) {
    ptx::shrinkRegistersTo<40>();
    const int role = warp - kConsumerWarps;
    if (role == 2 && lane == 0) block.loadOperands();
    if (role < 2) block.loadFactors(role);
  } else {
    ptx::growRegistersTo<232>();
    block.consume();
  }
  // A block must outlive its partner's arrivals at its barriers.
  __syncwarp();
  if (p.clusterSize > 1) ptx::meetCluster();
}

WARPFUSE_KERNELS() {
  addKernel("hopper.128x64", hopperGemm<64>, {kThreads, sizeof(Shared<64>)});
  addKernel("hopper.128x128", hopperGemm<128>, {kThreads, sizeof(Shared<128>)});
  addKernel("hopper.128x256", hopperGemm<256>, {kThreads, sizeof(Shared<256>)});
}

}  // namespace
}  // namespace warpfuse
