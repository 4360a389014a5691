// Attention on Hopper: persistent blocks of one producer warpgroup, and a consumer warpgroup for each 64 rows of a
// tile.
#include <warpfuse/attention/fp8_pipeline.cuh>
#include <warpfuse/attention/pipeline.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "hopper_stages.cuh"
#include "store_rows.cuh"

namespace warpfuse {
namespace {

template <class Shared>
class Consumer {
  using T = typename Shared::Element;
  using Pipeline = std::conditional_t<sizeof(T) == 1, Fp8AttentionPipeline<Shared>, AttentionPipeline<Shared>>;
  static constexpr int kTileKeys = Shared::kTileKeys;
  static constexpr int kConsumerWarps = Shared::kConsumerWarps;

 public:
  __device__ Consumer(const HopperParams& p, Shared& stages, int warp)
      : p_(p), stages_(stages), pipeline_(stages, warp / 4, p.clusterSize), warp_(warp) {}

  __device__ void run() {
    const float scale = p_.problem.scoreScale();
    pipeline_.open();
    for (uint32_t position = 0;; ++position) {
      const Work& work = stages_.works[stages_.workRing.waitUntilFull(position)];
      if (uniform(work.head) < 0) break;
      Softmax<T> softmax;
      Outputs outputs = {};
      if (uniform(work.firstTile < work.endTile)) {
        Rows rows{*this, work, maskOf(work)};
        pipeline_.attend(rows, uniform(work.firstTile), uniform(work.endTile), scale, softmax, outputs);
      }
      const int warp = ptx::clusterRank() * kConsumerWarps + warp_, warps = p_.clusterSize * kConsumerWarps;
      if (p_.lastWave.join(work.piece, warp, warps, outputs, softmax.sum, softmax.base))
        storeRows(p_.problem, work, 16 * warp_, softmax, outputs, stages_.staging[warp_]);
      __syncwarp();
      stages_.workRing.release(position);
    }
    pipeline_.close();
  }

 private:
  // This kernel's own steps in the pipeline.
  struct Rows {
    Consumer& consumer;
    const Work& work;
    const Mask held;

    __device__ void waitForQueries() { consumer.stages_.queryRing.waitUntilFull(work.queryPosition); }
    __device__ void afterLastScores() { consumer.stages_.queryRing.release(0); }
    __device__ void duringLastValues() {}

    __device__ void mask(float (&scores)[kTileKeys / 2], int firstKey) {
      // Three warpgroups have no registers in which to hold it.
      const Mask visible = Shared::kGroups == 3 ? consumer.maskOf(work) : held;
      if (uniform(visible.hidesAny(firstKey, kTileKeys))) visible.apply(scores, firstKey);
    }

    __device__ bool hidesFromGroup(int firstKey) const {
      const int top = consumer.warp_ / 4 * 64;
      return uniform(top >= work.liveRows || Mask(consumer.p_.problem, work, top).hidesAll<64>(firstKey, kTileKeys));
    }

    __device__ void beforeFirstValues(int firstKey) {
      if constexpr (sizeof(T) == 2) consumer.clearValueTail(work, work.keys.length - firstKey);
    }
  };

  __device__ Mask maskOf(const Work& work) const { return Mask(p_.problem, work, 16 * warp_); }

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
  Pipeline pipeline_;
  const int warp_;
};

template <class Shared>
__global__ void __launch_bounds__(Shared::kThreads, 1) hopperAttention(const __grid_constant__ HopperParams p) {
  extern __shared__ __align__(1024) uint8_t memory[];
  auto& stages = *reinterpret_cast<Shared*>(memory);
  const int warp = warpIndex();
  if (threadIdx.x == 0) {
    stages.initialize(p.clusterSize);
    for (const CUtensorMap* map : {&p.q, &p.k, &p.kTail, &p.v}) ptx::prefetchDescriptor(*map);
  }
  ptx::publishBarriers();
  ptx::enterGrid();

  if (warp >= Shared::kConsumerWarps) {
    ptx::shrinkRegistersTo<Shared::kGroups == 3 ? 32 : 40>();
    if (threadIdx.x == 32 * Shared::kConsumerWarps) Producer<Shared>(p, stages).run();
  } else {
    ptx::growRegistersTo<Shared::kGroups == 3 ? 160 : 232>();
    Consumer<Shared>(p, stages, warp).run();
  }
  // A block must outlive its partner's arrivals at its barriers.
  __syncwarp();
  if (p.clusterSize > 1) ptx::meetCluster();
}

template <class Shared>
void addForm(const std::string& dtype) {
  addKernel("hopper." + dtype + "." + std::to_string(Shared::kHeadSize), hopperAttention<Shared>,
            {Shared::kThreads, sizeof(Shared)});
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
