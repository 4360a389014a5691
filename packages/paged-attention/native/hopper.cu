// Paged attention on Hopper: persistent blocks of a producer warp and one or two consumer warpgroups.
// Decoding uses wgmma too. Its 64 rows are mostly empty, but the tensor cores still outrun memory four times over.
#include <warpfuse/ptx/grid.cuh>

#include "hopper_consumer.cuh"

namespace warpfuse {
namespace {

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
    if (warp == Shared::kWarps) {
      Producer<Shared>(p, stages).run();
    } else {
      ptx::enterGrid();
      p.problem.batch.reportFaults(warp - Shared::kWarps - 1, 3);
    }
  } else {
    ptx::growRegistersTo<232>();
    ptx::enterGrid();
    Consumer<Shared>(p.problem, stages, warp).run();
  }
  // A block must outlive its partner's arrivals at its barriers.
  __syncwarp();
  if (clusterSize > 1) ptx::meetCluster();
}

WARPFUSE_KERNELS() {
  forEachHead([]<class T, int HeadSize>(Head<T, HeadSize>, const std::string& name) {
    using Few = Stages<T, HeadSize, 1>;
    using Many = Stages<T, HeadSize, 2>;
    addKernel("hopper.few-rows." + name, hopperAttention<Few>, {kThreads<Few>, sizeof(Few)});
    addKernel("hopper.many-rows." + name, hopperAttention<Many>, {kThreads<Many>, sizeof(Many)});
  });
}

}  // namespace
}  // namespace warpfuse
