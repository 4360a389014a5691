// A consumer warp of the Hopper kernels: it takes the works that the producer announces, and their 16-bit tiles.
#pragma once
#include <warpfuse/attention/pipeline.cuh>

#include "hopper_stages.cuh"

namespace warpfuse {

template <class Shared>
class Consumer {
 public:
  __device__ Consumer(const Problem& p, Shared& stages, int warp)
      : p_(p), stages_(stages), pipeline_(stages, warp / 4, p.sharing.clusterSize), top_(16 * warp) {}

  __device__ void run() {
    clearPadding<Shared::kHeadSize>(p_, top_ / 16, Shared::kWarps);
    pipeline_.open();
    for (fetchWork(0); uniform(work().sequence) >= 0; ++position_) {
      Softmax<typename Shared::Element> softmax;
      float outputs[Shared::kValueSize / 2] = {};
      if (uniform(work().firstTile < work().endTile)) {
        Rows rows{*this, Mask(p_.batch, work(), top_)};
        pipeline_.attend(rows, uniform(work().firstTile), uniform(work().endTile), p_.scale, softmax, outputs);
      } else {
        fetchWork(position_ + 1);
      }
      if (uniform(top_ < work().rows)) storeRows<Shared::kSplitsKeys>(p_, work(), top_, softmax, outputs);
      __syncwarp();
      stages_.workRing.release(position_);
    }
    pipeline_.close();
  }

 private:
  // This kernel's own steps in the pipeline.
  struct Rows {
    Consumer& consumer;
    const Mask visible;

    __device__ void waitForQueries() {
      ptx::waitForCopies<0>();
      ptx::fenceForAsyncReads();
      consumer.pipeline_.syncGroup();
    }

    __device__ void mask(float (&scores)[Shared::kTileKeys / 2], int firstKey) { visible.apply(scores, firstKey); }
    __device__ void afterLastScores() {}
    __device__ void beforeFirstValues(int firstKey) { consumer.clearValueTail(firstKey); }

    // The next queries replace these while the last product and the stores go on.
    __device__ void duringLastValues() {
      consumer.pipeline_.syncGroup();
      consumer.fetchWork(consumer.position_ + 1);
    }
  };

  __device__ const Work& work() const { return stages_.works[position_ % Shared::kWorks]; }

  __device__ void fetchWork(uint32_t position) {
    const Work& next = stages_.works[stages_.workRing.waitUntilFull(position)];
    if (uniform(next.firstTile < next.endTile)) loadQueriesAsync(p_, next, top_, stages_.queries);
  }

  // The rest of the sequence's last run may hold anything, and a weight of 0 times NaN is NaN. Each warpgroup clears
  // all of it, so neither waits for the other.
  __device__ void clearValueTail(int firstKey) {
    constexpr int kRowPieces = Shared::KeyTile::kRowPieces;
    const int rows = uniform(work().keys - firstKey);
    if (rows >= Shared::kTileKeys || rows % kRunKeys == 0) return;
    auto& tile = stages_.values[pipeline_.waitForValues()];
#pragma unroll 1
    for (int i = rows * kRowPieces + threadIdx.x % 128; i < (rows / kRunKeys + 1) * kRunKeys * kRowPieces; i += 128) {
      *reinterpret_cast<uint4*>(tile.at(i / kRowPieces, i % kRowPieces)) = {};
    }
    ptx::fenceForAsyncReads();
    pipeline_.syncGroup();
  }

  const Problem& p_;
  Shared& stages_;
  AttentionPipeline<Shared> pipeline_;
  const int top_;
  uint32_t position_ = 0;
};

}  // namespace warpfuse
