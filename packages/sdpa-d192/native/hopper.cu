// Attention on Hopper: persistent blocks of one producer and two consumer warpgroups, each with 64 rows of a tile.
#include <warpfuse/attention/pipeline.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "hopper_stages.cuh"
#include "store_rows.cuh"

namespace warpfuse {
namespace {

constexpr int kThreads = 32 * kConsumerWarps + 128;

template <class Shared>
class Consumer {
  using T = typename Shared::Element;
  static constexpr int kTileKeys = Shared::kTileKeys;

 public:
  __device__ Consumer(const HopperParams& p, Shared& stages, int warp)
      : p_(p), stages_(stages), pipeline_(stages, warp / 4, p.clusterSize), warp_(warp) {}

  __device__ void run() {
    const float scale = p_.problem.scoreScale();
    pipeline_.open();
    for (uint32_t position = 0;; ++position) {
      const BlockWork& work = stages_.works[stages_.workRing.waitUntilFull(position)];
      if (uniform(work.head) < 0) return pipeline_.close(uniform(work.leader));
      Softmax<T> softmax;
      Outputs outputs = {};
      if (uniform(work.firstTile < work.endTile)) {
        const bool skips = uniform(work.skipper == warp_ / 4);
        if (skips) pipeline_.skipTile();
        Rows rows{*this, work, Mask(p_.problem, work, topOf(work))};
        pipeline_.attend(rows, uniform(work.firstTile), uniform(work.endTile) - skips, scale, softmax, outputs);
      }
      const int warp = ptx::clusterRank() * kConsumerWarps + warp_, warps = p_.clusterSize * kConsumerWarps;
      if (p_.lastWave.join(work.piece, warp, warps, outputs, softmax.sum, softmax.base))
        storeRows(p_.problem, work, topOf(work), softmax, outputs, stages_.staging[warp_]);
      __syncwarp();
      stages_.workRing.release(position);
    }
  }

 private:
  // This kernel's own steps in the pipeline.
  struct Rows {
    Consumer& consumer;
    const Work& work;
    const Mask visible;

    __device__ void waitForQueries() { consumer.stages_.queryRing.waitUntilFull(consumer.queries_); }
    __device__ void afterLastScores() { consumer.stages_.queryRing.release(consumer.queries_++); }
    __device__ void duringLastValues() {}

    __device__ void mask(float (&scores)[kTileKeys / 2], int firstKey) {
      if (uniform(visible.hidesAny(firstKey, kTileKeys))) visible.apply(scores, firstKey);
    }

    __device__ void beforeFirstValues(int firstKey) {
      if constexpr (sizeof(T) == 2) consumer.clearValueTail(work, work.keys.length - firstKey);
    }
  };

  __device__ int topOf(const BlockWork& work) const { return work.tops[warp_ / 4] + 16 * (warp_ % 4); }

  // TMA clips at the tensor's end, not the sequence's, and a weight of 0 times NaN is NaN. Each warpgroup clears the
  // whole tail, so neither waits for the other.
  __device__ void clearValueTail(const Work& work, int rows) {
    if (uniform(rows >= kTileKeys || work.keys.first + work.keys.length == p_.problem.keys.rows)) return;
    auto& stage = stages_.values[pipeline_.waitForValues()];
#pragma unroll 1
    for (int row = rows + threadIdx.x % 128 / 16; row < kTileKeys; row += 8) {
      reinterpret_cast<uint4*>(stage[threadIdx.x / 8 % 2] + 128 * row)[threadIdx.x % 8] = {};
    }
    ptx::fenceForAsyncReads();
    pipeline_.syncGroup();
  }

  const HopperParams& p_;
  Shared& stages_;
  AttentionPipeline<Shared> pipeline_;
  const int warp_;
  uint32_t queries_ = 0;
};

template <class Shared>
__global__ void __launch_bounds__(kThreads, 1) hopperAttention(const __grid_constant__ HopperParams p) {
  extern __shared__ __align__(1024) uint8_t memory[];
  auto& stages = *reinterpret_cast<Shared*>(memory);
  const int warp = warpIndex();
  if (threadIdx.x == 0) {
    stages.initialize(p.clusterSize);
    for (const CUtensorMap* map : {&p.q, &p.k, &p.kTail, &p.v}) ptx::prefetchDescriptor(*map);
  }
  ptx::publishBarriers();
  ptx::enterGrid();

  if (warp >= kConsumerWarps) {
    ptx::shrinkRegistersTo<40>();
    if (threadIdx.x == 32 * kConsumerWarps) Producer<Shared>(p, stages).run();
  } else {
    ptx::growRegistersTo<232>();
    Consumer<Shared>(p, stages, warp).run();
  }
  // A block must outlive its partner's arrivals at its barriers.
  __syncwarp();
  if (p.clusterSize > 1) ptx::meetCluster();
}

template <class Shared>
void addForm(const std::string& dtype) {
  addKernel("hopper." + dtype + "." + std::to_string(Shared::kHeadSize), hopperAttention<Shared>,
            {kThreads, sizeof(Shared)});
}

template <class T>
void addDType(const std::string& name) {
  addForm<Stages<T, 192>>(name);
  addForm<Stages<T, 128>>(name);
}

WARPFUSE_KERNELS() {
  addDType<bfloat16>("bfloat16");
  addDType<float16>("float16");
  addDType<__nv_fp8_e4m3>("float8_e4m3fn");
}

}  // namespace
}  // namespace warpfuse
