// A batch of tokens on Hopper, at the speed of reading the weights. A cluster takes one tile, whose height the plan
// picks so that one wave fills the SMs, and its blocks share out the depth. Weights are wgmma's rows, and widen in
// registers. A warp has eight rows of each half of the tile, and a team has enough warpgroups for all of them. Where a
// block has two teams, they take its steps in turn.
#include <warpfuse/gemm/cursor.cuh>
#include <warpfuse/gemm/widening_loop.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/tma.cuh>
#include <warpfuse/warp.cuh>

#include "formats.cuh"

namespace warpfuse::w4 {
namespace {

// As in planStreamed.ts.
constexpr int kMostStages = 16;
constexpr int kMostGroups = 5;
constexpr int kFixedBytes = 3072;
constexpr int kStepChunks = 8;
constexpr int kRowBytes = kStepChunks * sizeof(Chunk);

struct StreamedParams {
  CUtensorMap a;
  CUtensorMap codes[2];  // For each half of a tile.
  Weight weight;
  FloatView<2> out;
  Epilogue epilogue;
  int32_t eights;     // Of rows, in each half.
  int32_t share;      // The eights that each block of a cluster finishes.
  int32_t teams;      // 1 or 2.
  int32_t splitBits;  // The logarithm of the cluster's size.
  int32_t steps;
  int32_t stages;      // A multiple of `teams`.
  int32_t earlySteps;  // Of the weights, fetched into L2 while the kernel before this one ends.
  WARPFUSE_FIELDS(a, codes, weight, out, epilogue, eights, share, teams, splitBits, steps, stages, earlySteps)
};

template <class WeightFormat, int Tokens>
struct Streamed {
  using Format = WeightFormat;
  static constexpr int kTokens = Tokens;
  // Few sums get memory of their own, after the ring. Others wait until the whole cluster has spent its rings.
  static constexpr bool kReusesRing = Tokens > 16;
  // Many sums need the registers that a whole warpgroup of producers gives up.
  static constexpr bool kMovesRegisters = Tokens == 64;
  static constexpr int kMostThreads = 128 * kMostGroups + (kMovesRegisters ? 128 : 32);
};

// The scales of a step, for the two rows of a quad, whose lanes share them out. `Chunks` in a row have the same.
template <class Format, int Chunks>
class StepScales {
 public:
  __device__ StepScales(const Weight& weight, uint32_t upperRow, uint32_t lowerRow)
      : weight_(weight), row_(threadIdx.x % 2 ? lowerRow : upperRow) {}

  __device__ void load(int step) {
    const int first = kStepChunks * step + threadIdx.x / 2 % 2 * Chunks;
    for (int i = 0; i < kCount; ++i) stored_[i] = Format::load(weight_, row_, first + 2 * Chunks * i);
  }

  // From here on, `load` may fetch those of another step.
  __device__ void convert() {
    for (int i = 0; i < kCount; ++i) own_[i] = Format::factorsOf(weight_, stored_[i]);
  }

  // For each chunk in turn.
  __device__ const uint32_t* factorsOf(int chunk) {
    const int group = chunk / Chunks;
    for (int half = 0; half < 2 && chunk % Chunks == 0; ++half)
      factors_[half] = __shfl_sync(~0u, own_[group / 2], group % 2 * 2 + half, 4);
    return factors_;
  }

 private:
  static constexpr int kCount = kStepChunks / Chunks / 2;

  const Weight& weight_;
  const uint32_t row_;
  StoredScales stored_[kCount];
  uint32_t own_[kCount];
  uint32_t factors_[2];
};

// The ring follows it. A stage has the two halves' codes, and then a panel of the tokens for each 64 of the depth.
struct Shared {
  float2 factors[2][32 * kMostGroups];
  ptx::Barrier full[kMostStages];
  ptx::Barrier empty[kMostStages];
  ptx::Barrier sumsLanded;
};
static_assert(sizeof(Shared) <= kFixedBytes);

// The grid is [blocks of a cluster, tiles].
template <class Config>
struct Block {
  using Format = typename Config::Format;
  using Sums = float[Config::kTokens / 2];
  static constexpr int kPanelBytes = 128 * Config::kTokens;

  const StreamedParams& p;
  Shared& shared;
  uint8_t* const ring;
  const int warp = warpIndex();
  const int lane = threadIdx.x % 32;
  const int rank = blockIdx.x;
  const int split = gridDim.x;
  const int firstStep = rank * p.steps >> p.splitBits;
  const int endStep = (rank + 1) * p.steps >> p.splitBits;
  const int halfRows = 8 * p.eights;
  const int halfBytes = halfRows * kRowBytes;
  const int stageBytes = 2 * halfBytes + kStepChunks / 2 * kPanelBytes;
  const int teamWarps = (p.eights + 3) & ~3;
  const int firstColumn = blockIdx.y * p.epilogue.tileColumns(halfRows);

  __device__ int consumers() const { return 32 * p.teams * teamWarps; }
  __device__ void syncConsumers() const { ptx::syncNamed(1, consumers()); }
  __device__ int team() const { return warp >= teamWarps; }
  __device__ int eight() const { return warp - team() * teamWarps; }
  __device__ int tokens() const { return p.epilogue.rows; }
  __device__ int firstColumnOf(int half) const { return firstColumn + p.epilogue.halfStart(half, halfRows); }
  __device__ int ownEights() const { return min(max(p.eights - rank * p.share, 0), p.share); }

  __device__ uint32_t rowOf(int half, int index) const {
    return p.weight.rowOf(p.epilogue, firstColumn, halfRows, half, index);
  }

  // For one warp.
  __device__ void initialize() const {
    if (lane < p.stages) {
      shared.full[lane].initialize(1);
      shared.empty[lane].initialize(teamWarps);
    }
    if (lane > 0) return;
    shared.sumsLanded.initialize(1);
    shared.sumsLanded.arriveExpecting(split * p.teams * ((tokens() + 7) / 8) * ownEights() * 32 * sizeof(float4));
  }

  // For one thread.
  __device__ void prefetchCodes() const {
#pragma unroll 1
    for (int step = firstStep; step < min(firstStep + p.earlySteps, endStep); ++step) {
      for (int half = 0; half < 2; ++half) ptx::prefetchBox(p.codes[half], {step * kRowBytes, firstColumnOf(half)});
    }
  }

  // Scales do not pass through the ring, so a miss in L2 would stall the products.
  __device__ void prefetchScales() const {
    if (threadIdx.x >= 2 * halfRows) return;
    p.weight.prefetchScales<Format>(rowOf(threadIdx.x % 2, threadIdx.x / 2), kStepChunks * firstStep,
                                    kStepChunks * endStep);
  }

  // For one thread.
  __device__ void produce() const {
    Cursor cursor;
#pragma unroll 1
    for (int step = firstStep; step < endStep; ++step, cursor.advance(p.stages)) {
      uint8_t* stage = ring + cursor.stage * stageBytes;
      ptx::Barrier& landed = shared.full[cursor.stage];
      shared.empty[cursor.stage].wait(cursor.parity ^ 1);
      landed.arriveExpecting(stageBytes);
      for (int half = 0; half < 2; ++half)
        ptx::streamBox(stage + half * halfBytes, p.codes[half], {step * kRowBytes, firstColumnOf(half)}, landed);
      for (int panel = 0; panel < kStepChunks / 2; ++panel) {
        ptx::loadBox(stage + 2 * halfBytes + panel * kPanelBytes, p.a, {kChunk * (kStepChunks * step + 2 * panel), 0},
                     landed);
      }
    }
  }

  // One chunk is widened while the one before it is multiplied, and scales are fetched a turn ahead. A warp that only
  // fills up its warpgroup repeats the last eight rows.
  template <int ScaleChunks>
  __device__ void multiply(Sums& sums) const {
    const int firstRow = 8 * min(eight(), p.eights - 1);
    StepScales<Format, ScaleChunks> scales(p.weight, rowOf(0, firstRow + lane / 4), rowOf(1, firstRow + lane / 4));
    scales.load(firstStep + team());
    // Where the lane points `ldmatrix`, for both halves of two chunks. Without the shuffle, which changes nothing,
    // ptxas works it out again in every step.
    const int offset =
        __shfl_sync(~0u, lane / 8 % 2 * halfBytes + firstRow * kRowBytes + swizzled(lane % 8, lane / 16), lane);
    Cursor cursor{uint32_t(team())};
#pragma unroll 1
    for (int step = firstStep + team(); step < endStep; step += p.teams, cursor.advance(p.stages, p.teams)) {
      scales.convert();
      const uint8_t* stage = ring + cursor.stage * stageBytes;
      const ptx::SharedMatrix panels(stage + 2 * halfBytes);
      shared.full[cursor.stage].wait(cursor.parity);
      uint32_t words[4];
      uint32_t fragments[2][8];
#pragma unroll
      for (int chunk = 0; chunk < kStepChunks; ++chunk) {
        if (chunk % 2 == 0) ptx::loadMatrices(words, stage + (offset ^ 16 * chunk));
        const uint32_t* factors = scales.factorsOf(chunk);
        if (chunk >= 2) ptx::waitForProducts<1>();
        widenChunk<Format>(fragments[chunk % 2], words + chunk % 2 * 2, factors);
        multiplyFragments<typename Format::Element>(sums, fragments[chunk % 2],
                                                    panels + (chunk / 2 * kPanelBytes + chunk % 2 * 64), true);
        // Not beside `convert`, where the compiler would load into other registers, and wait to copy them.
        if (chunk == 0) scales.load(step + p.teams);
      }
      ptx::waitForProducts<0>();
      ptx::pin(sums);
      if (lane == 0) shared.empty[cursor.stage].arrive();
    }
  }

  // Sums are gathered as [source, pair of tokens, row of a half]. An entry has both tokens of both halves.
  // The padding keeps a warp's stores apart in the banks, and the swizzle its loads.
  __device__ int pitch() const { return 8 * p.share + 2; }

  __device__ float4* sumsAt(int source, int pair, int row) const {
    auto* all = reinterpret_cast<float4*>(Config::kReusesRing ? ring : ring + p.stages * stageBytes);
    return all + (source * Config::kTokens / 2 + pair) * pitch() + (row ^ (row >> 3 & 3));
  }

  // Each warp's sums go to the block that finishes its rows.
  __device__ void handOver(const Sums& sums) const {
    if (eight() >= p.eights) return;
    const int owner = uint32_t(eight()) / p.share;
    float4* place = sumsAt(rank * p.teams + team(), lane % 4, 8 * (eight() - owner * p.share) + lane / 4);
#pragma unroll
    for (int i = 0; i < Config::kTokens / 2; i += 4) {
      if (2 * i >= tokens()) break;
      const float4 four{sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
      if (split == 1) {
        place[i * pitch()] = four;
      } else {
        ptx::sendTo(owner, place + i * pitch(), four, shared.sumsLanded);
      }
    }
  }

  // Four rows' results before the activation, as [half][token]. The sources' sums are added in their order.
  __device__ void gather(float4 (&y)[2][2], int pair, int row) const {
    float4 sums[4];
    for (int i = 0; i < 4; ++i) sums[i] = *sumsAt(0, pair, row + i);
#pragma unroll 1
    for (int source = 1; source < split * p.teams; ++source) {
      for (int i = 0; i < 4; ++i) sums[i] = added(sums[i], *sumsAt(source, pair, row + i));
    }
#pragma unroll
    for (int at = 0; at < 4; ++at) {
      auto of = [&](int i) {
        const float sum = __builtin_bit_cast(Vector<float, 4>, sums[i])[at];
        return dequantize(sum, Format::kSumScale, shared.factors[at / 2][8 * rank * p.share + row + i]);
      };
      y[at / 2][at % 2] = {of(0), of(1), of(2), of(3)};
    }
  }

  // A thread takes four rows of both halves, for a pair of tokens at a time.
  __device__ void finish() const {
    const Epilogue& epilogue = p.epilogue;
    const uint32_t fours = 2 * ownEights();
#pragma unroll 1
    for (uint32_t unit = threadIdx.x; unit < (tokens() + 1) / 2 * fours; unit += consumers()) {
      const int pair = unit / fours;
      const int row = 4 * (unit % fours);
      float4 y[2][2];
      gather(y, pair, row);
      auto forEachResult = [&](auto visit) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int token = 2 * pair + i % 2;
          const int column = firstColumn + i / 2 * halfRows + 8 * rank * p.share + row;
          if (token < epilogue.rows && column < epilogue.columns && (i < 2 || !epilogue.isSwiglu()))
            visit(y[i / 2][i % 2], token, column);
        }
      };
      if (epilogue.isSwiglu()) {
        for (int token = 0; token < 2; ++token) y[0][token] = swiglu(y[0][token], y[1][token]);
      } else if (epilogue.activation == Activation::Gelu) {
        for (int i = 0; i < 4; ++i) y[i / 2][i % 2] = gelu(y[i / 2][i % 2]);
      } else if (epilogue.residual.data) {
        forEachResult(
            [&](float4& it, int token, int column) { it = added(it, epilogue.residual.loadFour(token, column)); });
      }
      forEachResult([&](float4 it, int token, int column) { p.out.storeFour(it, token, column); });
    }
  }

  __device__ void consume() const {
    const int half = threadIdx.x % 2;
    const int row = threadIdx.x / 2;
    if (row < halfRows) shared.factors[half][row] = p.epilogue.columnFactors(half, firstColumnOf(half) + row);
    Sums sums = {};
    if (sizeof(typename Format::Scale) == 2 && p.weight.groupShift >= 3) {
      multiply<4>(sums);
    } else {
      multiply<1>(sums);
    }
    if constexpr (Config::kReusesRing) {
      syncConsumers();
      if (split > 1) ptx::meetCluster();
    }
    handOver(sums);
    syncConsumers();
    if (split > 1) shared.sumsLanded.wait(0);
    finish();
  }
};

template <class Config>
__global__ void __launch_bounds__(Config::kMostThreads, 1) streamed(const __grid_constant__ StreamedParams p) {
  extern __shared__ __align__(1024) uint8_t memory[];
  const Block<Config> block{p, *reinterpret_cast<Shared*>(memory), memory + kFixedBytes};
  const int role = block.warp - block.consumers() / 32;
  if (role == 0 && ptx::electOne()) {
    for (const CUtensorMap* map : {&p.codes[0], &p.codes[1], &p.a}) ptx::prefetchDescriptor(*map);
  }
  if (block.warp == 0) block.initialize();
  ptx::publishBarriers();
  if (role == 0 && ptx::electOne()) block.prefetchCodes();
  block.prefetchScales();
  ptx::enterGrid();

  if (role >= 0) {
    if constexpr (Config::kMovesRegisters) ptx::shrinkRegistersTo<32>();
    if (role == 0 && ptx::electOne()) block.produce();
    __syncwarp();
    if (Config::kReusesRing && block.split > 1) ptx::meetCluster();
  } else {
    if constexpr (Config::kMovesRegisters) ptx::growRegistersTo<88>();
    block.consume();
  }
}

template <class Config>
void add(const std::string& name) {
  addKernel(name + "." + std::to_string(Config::kTokens), streamed<Config>, {Config::kMostThreads});
}

WARPFUSE_KERNELS() {
  forEachFormat("streamed", []<class Format>(Format, const std::string& name) {
    add<Streamed<Format, 16>>(name);
    add<Streamed<Format, 32>>(name);
    add<Streamed<Format, 64>>(name);
  });
}

}  // namespace
}  // namespace warpfuse::w4
