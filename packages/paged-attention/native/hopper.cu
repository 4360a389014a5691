// Paged attention on Hopper: persistent blocks of a producer warp and one or two consumer warpgroups.
// Decoding uses wgmma too. Its 64 rows are mostly empty, but the tensor cores still outrun memory four times over.
#include <warpfuse/attention/pipeline.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "hopper_stages.cuh"

namespace warpfuse {
namespace {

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

// The consumers take most of the producer's warpgroup's registers. With one, the SM has room for a block of merge.cu.
template <class Shared>
constexpr int kThreads = 128 * (Shared::kGroups + 1);

template <class Shared>
__global__ void __maxnreg__(Shared::kGroups == 2 ? 168 : 160) hopperAttention(const __grid_constant__ HopperParams p) {
  extern __shared__ __align__(1024) uint8_t memory[];
  auto& stages = *reinterpret_cast<Shared*>(memory);
  const int warp = warpIndex();
  const uint32_t clusterSize = p.problem.sharing.clusterSize;
  if (threadIdx.x == 0) {
    stages.initialize(clusterSize);
    for (const Cache* cache : {&p.k, &p.v}) ptx::prefetchDescriptor(cache->map);
  }
  ptx::publishBarriers();

  if (warp >= Shared::kWarps) {
    ptx::shrinkRegistersTo<Shared::kGroups == 2 ? 40 : 88>();
    warp == Shared::kWarps ? Producer<Shared>(p, stages).run() : ptx::enterGrid();
  } else {
    ptx::growRegistersTo<232>();
    ptx::enterGrid();
    Consumer<Shared>(p.problem, stages, warp).run();
  }
  // A block must outlive its partner's arrivals at its barriers.
  __syncwarp();
  if (clusterSize > 1) ptx::meetCluster();
}

template <class T, int HeadSize>
void addHead(const std::string& dtype) {
  using Few = Stages<T, HeadSize, 1>;
  using Many = Stages<T, HeadSize, 2>;
  const std::string name = dtype + "." + std::to_string(HeadSize);
  addKernel("hopper.few-rows." + name, hopperAttention<Few>, {kThreads<Few>, sizeof(Few)});
  addKernel("hopper.many-rows." + name, hopperAttention<Many>, {kThreads<Many>, sizeof(Many)});
}

template <class T>
void addDType(const std::string& dtype) {
  addHead<T, 64>(dtype);
  addHead<T, 128>(dtype);
  addHead<T, 256>(dtype);
}

WARPFUSE_KERNELS() {
  addDType<bfloat16>("bfloat16");
  addDType<float16>("float16");
}

}  // namespace
}  // namespace warpfuse
