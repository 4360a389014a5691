// The Hopper GEMM for few rows, where reading the weights takes all the time. The operands swap places: each of two
// warpgroups takes one half of a tile's weight rows as wgmma's rows, and the tokens are its columns. So a tile can have
// any multiple of 16 weight rows, up to 128, and the plan picks the height that spreads them evenly over the SMs.
// Where even that leaves SMs idle, a cluster splits the depth, and each block finishes a share of the rows.
#pragma once
#include <warpfuse/gemm/cursor.cuh>
#include <warpfuse/gemm/epilogue.cuh>
#include <warpfuse/gemm/main_loops.cuh>
#include <warpfuse/gemm/scale_ring.cuh>
#include <warpfuse/ptx/cache.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/tma.cuh>
#include <warpfuse/ring.cuh>

namespace warpfuse::streamed {

constexpr int kConsumers = 256, kThreads = kConsumers + 64, kConsumerBarrier = 1;

struct Params {
  CUtensorMap a, weights[2];
  FloatView<2> out;
  Epilogue epilogue;
  BlockScales blockScales;
  int32_t halfRows, tiles, steps;
  int32_t split, splitBits;  // The cluster's size, and its logarithm. Above 1, a cluster has only one tile.
  int32_t earlySteps;        // Of the weights, fetched into L2 while the kernel before this one ends.
  int32_t stages;
  WARPFUSE_FIELDS(a, weights, out, epilogue, blockScales, halfRows, tiles, steps, split, splitBits, earlySteps, stages)
};

constexpr int kMostStages = 16;

// The rest of shared memory, which lies after the ring of operands. A stage of that ring holds the two halves of the
// weights, and then the tokens. wgmma always reads 64 weight rows, so from a shorter half it reads on into what
// follows, and the sums of those rows are never used. planStreamed.ts allows for this struct's size.
template <int Tokens>
struct Shared {
  // [pair of tokens, half, source block, weight row]. The padding keeps a warp's stores apart in the banks.
  alignas(16) uint2 sums[Tokens / 2][128 + 4];
  float2 factors[2][64];
  float rowScales[Tokens];
  ScaleRing<Tokens, 16> scales;  // One for each eight weight rows.
  ptx::Barrier full[kMostStages], empty[kMostStages], sumsLanded;
};

// The consumers' place in the ring of operands, and in that of the scales.
struct Place : Cursor {
  uint32_t scalesRead = 0;
};

template <class T, int Tokens>
struct Block {
  using Sum = SumOf<T>;
  using Sums = Sum[Tokens / 2];
  static constexpr int kStepDepth = kStepBytes / sizeof(T);
  static constexpr bool kIsFp8 = std::is_same_v<T, e4m3>;

  const Params& p;
  uint8_t* const ring;
  const int warp = warpIndex(), lane = threadIdx.x % 32, rank = ptx::clusterRank(), stages = p.stages;
  const int firstTile = blockIdx.x >> p.splitBits, workers = gridDim.x >> p.splitBits;
  const int firstStep = rank * p.steps >> p.splitBits, endStep = (rank + 1) * p.steps >> p.splitBits;
  const int firstRow = blockIdx.y * Tokens, tokens = min(p.epilogue.rows - firstRow, Tokens);
  const int halfBytes = p.halfRows * kStepBytes, stageBytes = 2 * halfBytes + Tokens * kStepBytes;
  // Of each half's 64 rows, a block finishes this many.
  const int share = 64 >> p.splitBits;
  Shared<Tokens>& shared = *reinterpret_cast<Shared<Tokens>*>(ring + stages * stageBytes);

  __device__ bool hasBlockScales() const { return kIsFp8 && p.blockScales.a.data; }

  __device__ int firstColumnOf(int tile, int half) const {
    return tile * p.epilogue.tileColumns(p.halfRows) + p.epilogue.halfStart(half, p.halfRows);
  }

  __device__ void initialize() const {
    if (lane < stages) {
      shared.full[lane].initialize(1);
      shared.empty[lane].initialize(kConsumers / 32);
    }
    if (lane == 0) shared.sumsLanded.initialize(1);
    if (lane == 1 && kIsFp8) shared.scales.initialize(kConsumers / 32);
  }

  __device__ void prefetchWeights() const {
    for (int step = firstStep; step < min(firstStep + p.earlySteps, endStep); ++step) {
      for (int half = 0; half < 2; ++half)
        ptx::prefetchBox(p.weights[half], {step * kStepDepth, firstColumnOf(firstTile, half)});
    }
  }

  __device__ const float* scaleOfEight(int tile, int eight, int step) const {
    return p.blockScales.ofColumn(p.epilogue, eight / 8, firstColumnOf(tile, eight / 8) + eight % 8 * 8, step);
  }

  __device__ void loadOperands() const {
    Cursor cursor;
    for (int tile = firstTile; tile < p.tiles; tile += workers) {
      for (int step = firstStep; step < endStep; ++step, cursor.advance(stages)) {
        uint8_t* stage = ring + cursor.stage * stageBytes;
        ptx::Barrier& landed = shared.full[cursor.stage];
        shared.empty[cursor.stage].wait(cursor.parity ^ 1);
        landed.arriveExpecting(stageBytes);
        for (int half = 0; half < 2; ++half)
          ptx::streamBox(stage + half * halfBytes, p.weights[half], {step * kStepDepth, firstColumnOf(tile, half)},
                         landed);
        ptx::loadBox(stage + 2 * halfBytes, p.a, {step * kStepDepth, firstRow}, landed);
      }
    }
  }

  __device__ void loadBlockScales() const {
    uint32_t position = 0;
    for (int tile = firstTile; tile < p.tiles; tile += workers) {
      shared.scales.load(position, p.blockScales, p.epilogue, firstRow, firstStep, endStep,
                         [&](int eight, int step) { return scaleOfEight(tile, eight, step); });
    }
    ptx::waitForWordCopies();
  }

  // FP8 products leave the tensor cores' short accumulator after every step.
  __device__ void addScaled(Sums& sums, const Sums& part, Place& cursor, int step) const {
    if (!hasBlockScales()) {
#pragma unroll
      for (int i = 0; i < Tokens / 2; ++i) sums[i] += part[i];
      return;
    }
    shared.scales.read(cursor.scalesRead, step - firstStep, endStep - firstStep, [&](const auto& scales) {
      const float2 ofRows = reinterpret_cast<const float2*>(scales.blocks)[warp];
#pragma unroll
      for (int i = 0; i < Tokens / 2; i += 4) {
        const float2 ofTokens = reinterpret_cast<const float2*>(scales.rows)[i + lane % 4];
        sums[i] = fmaf(part[i], ofTokens.x * ofRows.x, sums[i]);
        sums[i + 1] = fmaf(part[i + 1], ofTokens.y * ofRows.x, sums[i + 1]);
        sums[i + 2] = fmaf(part[i + 2], ofTokens.x * ofRows.y, sums[i + 2]);
        sums[i + 3] = fmaf(part[i + 3], ofTokens.y * ofRows.y, sums[i + 3]);
      }
    });
  }

  __device__ void multiply(Sums& sums, Place& cursor) const {
#pragma unroll
    for (Sum& sum : sums) sum = 0;
    for (int step = firstStep; step < endStep; ++step, cursor.advance(stages)) {
      shared.full[cursor.stage].wait(cursor.parity);
      const uint8_t* stage = ring + cursor.stage * stageBytes;
      const ptx::SharedMatrix weights(stage + warp / 4 * halfBytes), tokens(stage + 2 * halfBytes);
      if constexpr (kIsFp8) {
        Sums part;
        multiplyStep<T>(part, weights, tokens, false);
        ptx::waitForProducts<0>();
        ptx::pin(part);
        if (lane == 0) shared.empty[cursor.stage].arrive();
        addScaled(sums, part, cursor, step);
      } else {
        multiplyStep<T>(sums, weights, tokens, true);
        ptx::waitForProducts<0>();
        ptx::pin(sums);
        if (lane == 0) shared.empty[cursor.stage].arrive();
      }
    }
  }

  // Each weight row's sums go to the block that finishes it, in groups of eight tokens.
  __device__ void handOver(const Sums& sums) const {
    auto pairAt = [&](int i) {
      return uint2{__builtin_bit_cast(uint32_t, sums[i]), __builtin_bit_cast(uint32_t, sums[i + 1])};
    };
#pragma unroll
    for (int lower = 0; lower < 2; ++lower) {
      const int eight = warp % 4 * 16 + 8 * lower;
      if (eight >= p.halfRows) return;
      uint2* place = &shared.sums[lane % 4][warp / 4 * 64 + rank * share + (eight & (share - 1)) + lane / 4];
      constexpr int kPitch = sizeof shared.sums[0] / sizeof(uint2);
      if (p.split == 1) {
#pragma unroll
        for (int i = 0; i < Tokens / 2; i += 4) place[i * kPitch] = pairAt(i + 2 * lower);
      } else {
#pragma unroll
        for (int i = 0; i < Tokens / 2; i += 4)
          if (2 * i < tokens)
            ptx::sendTo(eight >> (6 - p.splitBits), place + i * kPitch, pairAt(i + 2 * lower), shared.sumsLanded);
      }
    }
  }

  __device__ int bytesHandedOver() const {
    return p.split * ((tokens + 7) / 8 * 4) * 2 * min(max(p.halfRows - rank * share, 0), share) * sizeof(uint2);
  }

  // Two tokens' results for four weight rows, before the activation. The blocks' sums are added in the order of ranks.
  __device__ void gather(float (&y)[2][4], int pair, int half, int row) const {
    using Four = Vector<Sum, 4>;
    const Four* parts = reinterpret_cast<const Four*>(&shared.sums[pair][64 * half + row]);
    Four sums[] = {parts[0], parts[1]};
#pragma unroll 1
    for (int source = 1; source < p.split; ++source) {
      const Four more[] = {parts[source * share / 2], parts[source * share / 2 + 1]};
#pragma unroll
      for (int i = 0; i < 8; ++i) sums[i / 4][i % 4] += more[i / 4][i % 4];
    }
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      y[i % 2][i / 2] = dequantize(sums[i / 4][i % 4], shared.rowScales[2 * pair + i % 2],
                                   shared.factors[half][rank * share + row + i / 2]);
    }
  }

  __device__ void store(const float (&y)[2][4], int pair, int column) const {
    if (column >= p.epilogue.columns) return;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int row = firstRow + 2 * pair + i;
      if (row >= p.epilogue.rows) return;
      float4 four{y[i][0], y[i][1], y[i][2], y[i][3]};
      if (std::is_same_v<Sum, float> && p.epilogue.activation == Activation::Gelu) four = gelu(four);
      if (p.epilogue.residual.data) four = added(four, p.epilogue.residual.loadFour(row, column));
      p.out.storeFour(four, row, column);
    }
  }

  // A thread has four weight rows of each half, for a pair of tokens at a time.
  __device__ void finish(int tile) const {
    const int row = 4 * threadIdx.x & (share - 1), column = firstColumnOf(tile, 0) + rank * share + row;
    if (rank * share + row >= p.halfRows) return;
#pragma unroll 1
    for (int pair = threadIdx.x >> (4 - p.splitBits); 2 * pair < tokens; pair += 16 << p.splitBits) {
      float first[2][4], second[2][4];
      gather(first, pair, 0, row);
      gather(second, pair, 1, row);
      if (p.epilogue.isSwiglu()) {
#pragma unroll
        for (int i = 0; i < 8; ++i) first[i / 4][i % 4] = swiglu(first[i / 4][i % 4], second[i / 4][i % 4]);
      } else {
        store(second, pair, column + p.halfRows);
      }
      store(first, pair, column);
    }
  }

  __device__ void consume() const {
    if (threadIdx.x < Tokens) shared.rowScales[threadIdx.x] = p.epilogue.rowScale(firstRow + threadIdx.x);
    if (threadIdx.x == 0) shared.sumsLanded.arriveExpecting(bytesHandedOver());
    Place cursor;
    for (int tile = firstTile; tile < p.tiles; tile += workers) {
      const int half = threadIdx.x / 64 % 2, row = threadIdx.x % 64;
      const float2 factors = p.epilogue.columnFactors(half, firstColumnOf(tile, half) + row);
      Sums sums;
      multiply(sums, cursor);

      if (tile != firstTile) ptx::syncNamed(kConsumerBarrier, kConsumers);
      if (threadIdx.x < 128) shared.factors[half][row] = factors;
      handOver(sums);
      ptx::syncNamed(kConsumerBarrier, kConsumers);
      if (p.split > 1) shared.sumsLanded.wait(0);
      finish(tile);
    }
  }
};

template <class T, int Tokens>
__global__ void __launch_bounds__(kThreads, 2) gemm(const __grid_constant__ Params p) {
  extern __shared__ __align__(1024) uint8_t memory[];
  const Block<T, Tokens> block{p, memory};
  const int role = block.warp - kConsumers / 32;
  if (block.warp == 0) block.initialize();
  if (role == 0 && block.lane == 0) {
    for (const CUtensorMap* map : {&p.weights[0], &p.weights[1], &p.a}) ptx::prefetchDescriptor(*map);
  }
  ptx::publishBarriers();
  if (role == 1 && block.hasBlockScales())
    ptx::prefetchLinesToL2<1>(block.scaleOfEight(block.firstTile, block.lane % 16, block.firstStep));
  if (block.warp == 7 && block.lane == 0) block.prefetchWeights();
  ptx::enterGrid();

  if (role < 0) block.consume();
  if (role == 0 && block.lane == 0) block.loadOperands();
  if (role == 1 && block.hasBlockScales()) block.loadBlockScales();
}

static_assert(sizeof(Shared<16>) <= 600 * 16 + 2560 && sizeof(Shared<64>) <= 600 * 64 + 2560);

// Registers `prefix`.TOKENS for each number of tokens that a block can take.
template <class T>
void add(const std::string& prefix) {
  addKernel(prefix + ".16", gemm<T, 16>, {kThreads});
  addKernel(prefix + ".64", gemm<T, 64>, {kThreads});
}

}  // namespace warpfuse::streamed
