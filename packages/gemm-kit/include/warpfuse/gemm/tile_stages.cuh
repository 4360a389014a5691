// The tiled Hopper GEMM's shared memory, and the consumers' side of its ring of operands.
#pragma once
#include <algorithm>
#include <warpfuse/gemm/cursor.cuh>
#include <warpfuse/gemm/main_loops.cuh>
#include <warpfuse/gemm/tile_params.cuh>
#include <warpfuse/ring.cuh>

namespace warpfuse::tiles {

// The scales of four steps: for each row, and for the two blocks of weights that a tile touches at most.
template <int Rows>
struct ScaleStage {
  float rows[Rows][ScaleMaps::kSteps];
  struct alignas(128) {
    float steps[ScaleMaps::kSteps];
  } blocks[2];

  static constexpr int kLoadedBytes = (Rows + 2) * ScaleMaps::kSteps * sizeof(float);
};

template <class Config>
struct Shared {
  using Tile = typename Config::Tile;
  using Loop = typename Config::Loop;
  using Store = typename Config::template Store<Config>;

  struct Stage {
    uint8_t a[Tile::kRows][Loop::kRowBytes];
    uint8_t weights[2][Tile::kHalf][kStepBytes];
  };
  using Scales = ScaleStage<Tile::kRows>;

  // The ring takes what is left of an SM's 227 KiB.
  static constexpr int kOtherBytes = Tile::kConsumerWarps * Store::kStagingBytes + 8 * Tile::kColumns + 256;
  static constexpr int kStageBytes = sizeof(Stage) + Loop::kHasBlockScales * sizeof(Scales);
  static constexpr int kStages = std::min((227 * 1024 - kOtherBytes) / kStageBytes, 8);

  Stage stages[kStages];
  uint8_t staging[Tile::kConsumerWarps][Store::kStagingBytes];
  // They land on the barrier of the first step that needs them. No more than `kStages` steps are under way, so with as
  // many slots the oldest is always free.
  std::conditional_t<Loop::kHasBlockScales, Scales[kStages], float4> scales;
  alignas(16) float2 factors[2][Tile::kHalf];
  Ring<kStages> operands;
  Ring<1> factorRing;
};

// A consumer warp's side of the ring. See main_loops.cuh.
template <class Config>
class Feed {
  using Stage = typename Shared<Config>::Stage;
  static constexpr int kStages = Shared<Config>::kStages;

 public:
  const typename Config::Rows& rows;
  const int warp;
  // Of the warp in the current piece, for a loop that fetches scales of its own.
  int firstRow = 0;
  int firstStep = 0;

  __device__ Feed(const typename Config::Rows& rows, Shared<Config>& shared, int warp, const uint32_t& clusterSize)
      : rows(rows),
        warp(warp),
        shared_(shared),
        clusterSize_(clusterSize),
        next_{ptx::SharedMatrix(shared.stages[0].a[warp / 4 * 64]), ptx::SharedMatrix(shared.stages[0].weights)} {}

  // `firstBlockColumns` of the tile take the first of its two weight scales.
  __device__ void startPiece(int row, int step, int firstBlockColumns) {
    firstRow = row, firstStep = step;
    if (scaleStep_ > 0) scaleSlot_.advance(kStages);
    scaleStep_ = step % ScaleMaps::kSteps;
    firstBlockColumns_ = firstBlockColumns;
  }

  __device__ const Stage& acquireStage() { return shared_.stages[waitForStep()]; }

  __device__ Operands acquire() {
    const Operands operands = next_;
    waitForStep();
    const int bytes = (acquired_.stage == 0 ? 1 - kStages : 1) * int(sizeof(Stage));
    next_.a.low += bytes / 16, next_.weights.low += bytes / 16;
    return operands;
  }

  __device__ void release() {
    shared_.operands.releaseStage(released_.stage, clusterSize_);
    released_.advance(kStages);
  }

  // The next step's scales for the lane's upper and lower row, in each of the tile's equal groups of columns.
  template <int Groups>
  __device__ void readScales(float2 (&scales)[Groups]) {
    constexpr int kGroupColumns = Config::Tile::kColumns / Groups;
    const auto& of = shared_.scales[scaleSlot_.stage];
    const int row = 16 * warp + threadIdx.x % 32 / 4;
    const float2 ofRows{of.rows[row][scaleStep_], of.rows[row + 8][scaleStep_]};
    const float2 ofBlocks{of.blocks[0].steps[scaleStep_], of.blocks[1].steps[scaleStep_]};
#pragma unroll
    for (int i = 0; i < Groups; ++i) {
      const int column = i * kGroupColumns;
      const float ofBlock = column == 0 || (column < 128 && column < firstBlockColumns_) ? ofBlocks.x : ofBlocks.y;
      scales[i] = {ofRows.x * ofBlock, ofRows.y * ofBlock};
    }
    if (++scaleStep_ == ScaleMaps::kSteps) scaleStep_ = 0, scaleSlot_.advance(kStages);
  }

  // The same, not yet multiplied. Volatile, or the loads would sink to their use, below the wait that is to hide them.
  __device__ ScaleFactors readScaleFactors() {
    const volatile auto& of = shared_.scales[scaleSlot_.stage];
    const int row = 16 * warp + threadIdx.x % 32 / 4;
    const ScaleFactors factors{{of.rows[row][scaleStep_], of.rows[row + 8][scaleStep_]},
                               {of.blocks[0].steps[scaleStep_], of.blocks[1].steps[scaleStep_]}};
    if (++scaleStep_ == ScaleMaps::kSteps) scaleStep_ = 0, scaleSlot_.advance(kStages);
    return factors;
  }

  // For a warpgroup below the last row, which leaves the tensor cores and their power to the others.
  __device__ void pass(int steps) {
#pragma unroll 1
    for (int step = 0; step < steps; ++step) acquire(), __syncwarp(), release();
  }

 private:
  __device__ uint32_t waitForStep() {
    const uint32_t stage = acquired_.stage;
    shared_.operands.full[stage].wait(acquired_.parity);
    acquired_.advance(kStages);
    return stage;
  }

  Shared<Config>& shared_;
  const uint32_t& clusterSize_;  // A kernel parameter, so it costs no register.
  Operands next_;  // Of the step that `acquire` gives next, so that its first product waits for no arithmetic.
  Cursor acquired_;
  Cursor released_;
  Cursor scaleSlot_;
  uint32_t scaleStep_ = 0;
  int firstBlockColumns_ = 0;
};

}  // namespace warpfuse::tiles
