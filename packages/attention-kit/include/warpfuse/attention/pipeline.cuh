// The consumers' side of attention on Hopper. A warpgroup has 64 query rows. In 16 bits two warpgroups take turns at
// the tensor cores, so that one's softmax runs under the other's products.
#pragma once
#include <array>
#include <warpfuse/attention/softmax.cuh>
#include <warpfuse/ptx/wgmma.cuh>
#include <warpfuse/ring.cuh>

namespace warpfuse {

// `Stages` is the block's shared memory. It has a `keyRing` and a `valueRing`, names its Element, kHeadSize,
// kValueSize, kTileKeys and kGroups, and gives the operands of each 32-byte step: `queryOperand(group, step)`,
// `keyOperand(stage, step)` and `valueOperand(stage, step)`.
// `holdQueries(registers, step)` reads the queries of the first kHeldSteps steps once, and not for every tile. Fewer
// reads of shared memory draw less power, and at the power limit that raises the clock.
template <class Stages>
class AttentionPipeline {
 public:
  using T = typename Stages::Element;
  using Outputs = float[Stages::kValueSize / 2];

  __device__ AttentionPipeline(Stages& stages, int group, const uint32_t& clusterSize)
      : stages_(stages), group_(group), clusterSize_(clusterSize) {}

  __device__ void open() const {
    if (group_ == 1) passTurn();
  }

  // `leader` is the warpgroup whose turn would come next.
  __device__ void close(int leader = 0) const {
    if (group_ == leader) takeTurn();
  }

  // Lets a tile pass that this warpgroup does not need. It takes no turn, so only the warpgroup that goes second may
  // call it, once before an `attend`, and it then goes first in the next one.
  __device__ void skipTile() {
    stages_.keyRing.waitUntilFull(position_);
    stages_.keyRing.release(position_, clusterSize_);
    waitForValues();
    stages_.valueRing.release(position_++, clusterSize_);
  }

  // For the 128 threads of this warpgroup.
  __device__ void syncGroup() const { ptx::syncNamed(kGroupBarrier + group_, 128); }

  // The stage of the values that are multiplied next, once they have landed.
  __device__ uint32_t waitForValues() { return stages_.valueRing.waitUntilFull(position_); }

  // Scores for one tile are computed while the tile before it multiplies V. Tiles run from the last to the first.
  // `rows` has the steps that differ between kernels, and there is at least one tile.
  template <class Rows>
  __device__ void attend(Rows& rows, int firstTile, int endTile, float scale, Softmax<T>& softmax, Outputs& outputs) {
    int tile = endTile - 1;
    Registers r;
    auto moveBases = [&] {
      if (tile == firstTile) rows.afterLastScores();
      rows.mask(r.scores, tile * Stages::kTileKeys);
      softmax.moveBases(r.scores, scale);
    };
    auto roundWeights = [&] {
      Softmax<T>::round(r.weights, r.scores);
      r.weightsCorrection[0] = softmax.correction[0], r.weightsCorrection[1] = softmax.correction[1];
    };

    rows.waitForQueries();
    if constexpr (kHeldSteps > 0) {
#pragma unroll
      for (int i = 0; i < kHeldSteps; ++i) stages_.holdQueries(&r.queries[4 * i], i);
    }
    takeTurn();
    scoreAsync(r, position_);
    passTurn();
    finishScores<0>(r, position_);
    moveBases();
    softmax.weigh(r.scores, scale);
    roundWeights();
    rows.beforeFirstValues(tile * Stages::kTileKeys);

    while (--tile >= firstTile) {
      takeTurn();
      scoreAsync(r, position_ + 1);
      accumulateAsync(r, outputs);
      passTurn();
      finishScores<1>(r, position_ + 1);
      moveBases();
      if constexpr (kIsFp8) {
        // The values' product is soon over, and then the weights can be rounded among the exponentials.
        finishAccumulating(r, outputs);
        softmax.weigh(r.scores, scale);
      } else {
        softmax.weigh(r.scores, scale);
        keepSoftmaxEarly(r);
        finishAccumulating(r, outputs);
        softmax.rescale(outputs);
      }
      roundWeights();
    }

    takeTurn();
    accumulateAsync(r, outputs);
    passTurn();
    rows.duringLastValues();
    finishAccumulating(r, outputs);
    addProduct(r, outputs);
  }

 private:
  static constexpr bool kIsFp8 = sizeof(T) == 1;
  // FP8's products are shorter than its softmax, so turns would only add waits.
  static constexpr bool kTakesTurns = Stages::kGroups == 2 && !kIsFp8;
  static constexpr int kScoreSteps = Stages::kHeadSize * sizeof(T) / 32, kHeldSteps = Stages::kHeldSteps;
  static constexpr int kValueSteps = Stages::kTileKeys * sizeof(T) / 32;

  // Named barriers, one of each for each warpgroup.
  static constexpr int kTurnBarrier = 1, kGroupBarrier = 3;

  struct Registers {
    std::array<uint32_t, 4 * kHeldSteps> queries;
    float scores[Stages::kTileKeys / 2];
    uint32_t weights[4 * kValueSteps];
    // The FP8 accumulator drops small terms, so each tile's product stands alone and is added in FP32.
    Outputs product = {};
    float productCorrection[2] = {}, weightsCorrection[2];
  };

  __device__ void scoreAsync(Registers& r, uint32_t position) {
    // The shuffle keeps a wide head's sixteen query operands from being hoisted into 32 registers.
    const int group = Stages::kHeadSize == 256 && Stages::kGroups == 2 ? uniform(group_) : group_;
    const uint32_t stage = stages_.keyRing.waitUntilFull(position);
    ptx::beginProducts();
#pragma unroll
    for (int i = 0; i < kScoreSteps; ++i) {
      if (i < kHeldSteps) {
        ptx::multiplyAsync<T>(r.scores, r.queries.data() + 4 * i, stages_.keyOperand(stage, i), i > 0);
      } else {
        ptx::multiplyAsync<T>(r.scores, stages_.queryOperand(group, i), stages_.keyOperand(stage, i), i > 0);
      }
    }
    ptx::commitProducts();
  }

  template <int Pending>
  __device__ void finishScores(Registers& r, uint32_t position) {
    ptx::waitForProducts<Pending>();
    ptx::pin(r.scores);
    stages_.keyRing.release(position, clusterSize_);
  }

  __device__ void accumulateAsync(Registers& r, Outputs& outputs) {
    addProduct(r, outputs);
    const uint32_t stage = waitForValues();
    ptx::beginProducts();
#pragma unroll
    for (int i = 0; i < kValueSteps; ++i) {
      if constexpr (kIsFp8) {
        ptx::multiplyAsync<T>(r.product, &r.weights[4 * i], stages_.valueOperand(stage, i), i > 0);
      } else {
        ptx::multiplyAsync<T, true>(outputs, &r.weights[4 * i], stages_.valueOperand(stage, i), true);
      }
    }
    ptx::commitProducts();
  }

  // ptxas lifts the next wait above the softmax, which then overlaps nothing, unless a loop lies between them.
  // This one ends at once: the stage is already full.
  __device__ void keepSoftmaxEarly(Registers& r) {
    ptx::pin(r.scores);
    waitForValues();
  }

  __device__ void finishAccumulating(Registers& r, Outputs& outputs) {
    ptx::waitForProducts<0>();
    ptx::pin(kIsFp8 ? r.product : outputs);
    stages_.valueRing.release(position_++, clusterSize_);
    r.productCorrection[0] = r.weightsCorrection[0], r.productCorrection[1] = r.weightsCorrection[1];
  }

  // Put off until the next scores are being computed, which hides it.
  static __device__ void addProduct(Registers& r, Outputs& outputs) {
    if constexpr (kIsFp8) {
      ptx::pin(r.product);
#pragma unroll
      for (int i = 0; i < Stages::kValueSize / 2; ++i)
        outputs[i] = fmaf(outputs[i], r.productCorrection[i / 2 % 2], r.product[i]);
      ptx::pin(outputs);
    }
  }

  __device__ void takeTurn() const {
    if constexpr (kTakesTurns) ptx::syncNamed(kTurnBarrier + group_, 256);
  }

  __device__ void passTurn() const {
    if constexpr (kTakesTurns) ptx::arriveNamed(kTurnBarrier + 1 - group_, 256);
  }

  Stages& stages_;
  const int group_;
  const uint32_t& clusterSize_;  // A kernel parameter, so it costs no register.
  uint32_t position_ = 0;
};

}  // namespace warpfuse
