// The consumers' side of FP8 attention on Hopper. Its products are shorter than its softmax, whose chains of dependent
// instructions leave two warps a scheduler half idle. So there are three warpgroups, which hide one another's waits,
// and each takes one thing at a time: that needs a single accumulator beside the outputs, and fits 160 registers.
#pragma once
#include <warpfuse/attention/softmax.cuh>
#include <warpfuse/ptx/wgmma.cuh>
#include <warpfuse/ring.cuh>

namespace warpfuse {

// `Stages` and `Rows` are as for `AttentionPipeline`. A tile for which `hidesFromGroup` holds is passed over.
template <class Stages>
class Fp8AttentionPipeline {
 public:
  using T = typename Stages::Element;
  using Outputs = float[Stages::kValueSize / 2];

  __device__ Fp8AttentionPipeline(Stages& stages, int group, const uint32_t& clusterSize)
      : stages_(stages), group_(group), clusterSize_(clusterSize) {}

  __device__ void open() const {}
  __device__ void close() const {}

  template <class Rows>
  __device__ void attend(Rows& rows, int firstTile, int endTile, float scale, Softmax<T>& softmax, Outputs& outputs) {
    rows.waitForQueries();
#pragma unroll 1
    for (int tile = endTile - 1; tile >= firstTile; --tile, ++position_) {
      if (rows.hidesFromGroup(tile * Stages::kTileKeys)) {
        pass(stages_.keyRing);
        if (tile == firstTile) rows.afterLastScores();
        pass(stages_.valueRing);
        continue;
      }
      Scores scores;
      score(scores);
      if (tile == firstTile) rows.afterLastScores();
      rows.mask(scores, tile * Stages::kTileKeys);
      softmax.update(scores, scale);
      Weights weights;
      Softmax<T>::round(weights, scores);
      ptx::pin(softmax.sum);
      accumulate(outputs, weights, softmax.correction);
    }
  }

 private:
  using Scores = float[Stages::kTileKeys / 2];
  using Weights = uint32_t[Stages::kTileKeys / 8];

  template <class AnyRing>
  __device__ void pass(AnyRing& ring) const {
    ring.waitUntilFull(position_);
    __syncwarp();
    ring.release(position_, clusterSize_);
  }

  __device__ void score(Scores& scores) {
    const uint32_t stage = stages_.keyRing.waitUntilFull(position_);
    ptx::beginProducts();
#pragma unroll
    for (int i = 0; i < Stages::kHeadSize / 32; ++i)
      ptx::multiplyAsync<T>(scores, stages_.queryOperand(group_, i), stages_.keyOperand(stage, i), i > 0);
    ptx::commitProducts();
    ptx::waitForProducts<0>();
    ptx::pin(scores);
    stages_.keyRing.release(position_, clusterSize_);
  }

  // The FP8 accumulator drops small terms, so each tile's product stands alone and is added in FP32.
  __device__ void accumulate(Outputs& outputs, const Weights& weights, const float (&correction)[2]) {
    const uint32_t stage = stages_.valueRing.waitUntilFull(position_);
    Outputs product;
    ptx::beginProducts();
#pragma unroll
    for (int i = 0; i < Stages::kTileKeys / 32; ++i)
      ptx::multiplyAsync<T>(product, &weights[4 * i], stages_.valueOperand(stage, i), i > 0);
    ptx::commitProducts();
    ptx::waitForProducts<0>();
    ptx::pin(product);
    stages_.valueRing.release(position_, clusterSize_);
#pragma unroll
    for (int i = 0; i < Stages::kValueSize / 2; ++i) outputs[i] = fmaf(outputs[i], correction[i / 2 % 2], product[i]);
    ptx::pin(outputs);
  }

  Stages& stages_;
  const int group_;
  const uint32_t& clusterSize_;  // A kernel parameter, so it costs no register.
  uint32_t position_ = 0;
};

}  // namespace warpfuse
