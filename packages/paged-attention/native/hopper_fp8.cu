// Paged attention on Hopper over an FP8 cache. The consumers are those of hopper.cu. In place of TMA, a warpgroup's
// four warps each fetch a run of a tile's codes, and widen it. With few rows one such warpgroup would be slower than
// memory, so keys and values each have their own.
#include <warpfuse/ptx/grid.cuh>

#include "fp8_rows.cuh"
#include "hopper_consumer.cuh"

namespace warpfuse {
namespace {

constexpr int kWarpgroups = 3;

template <class T, int HeadSize, int Groups>
struct Fp8Stages : Stages<T, HeadSize, Groups, true> {
  // The tiles of codes that are under way: all that fit at 256, and as many bytes at 128.
  static constexpr int kAhead = HeadSize < 256 ? 8 : Groups == 2 ? 2 : 4;

  Fp8Rows<kRunKeys, HeadSize> runs[4][kAhead];  // By place in the tile, and by step.
};

// Every warp follows the schedule for itself.
template <class Shared>
class Widener {
 public:
  __device__ Widener(const Fp8Params& p, Shared& stages, int warp) : p_(p), stages_(stages), warp_(warp) {}

  __device__ void run() {
    Schedule<Shared::kTileRows, Shared::kTileKeys, Shared::kSplitsKeys> schedule(p_.problem.batch, p_.problem.sharing);
    schedule.start();
    Work work = {};
    bool hasWork = schedule.next(work);
    if (warp_ == 0) schedule.noteSplit(hasWork, work);
    uint32_t works = 0;
    for (; hasWork; hasWork = schedule.next(work)) {
      if (warp_ == 0) stages_.announce(works++, work);
      fillTiles(work);
    }
    if (warp_ == 0) stages_.announce(works, {.sequence = -1});
  }

 private:
  static constexpr int kAhead = Shared::kAhead, kWideners = kWarpgroups - Shared::kGroups;
  static_assert(kAhead % kWideners == 0);

  // A work's steps are its last tile's keys, then that tile's values, and so on to its first tile. Two
  // widening warpgroups take every other step. These warps set the kernel's pace, and a branch exposes the latency
  // before it, so the steps past the last are fetched too, as zeros.
  __device__ void fillTiles(const Work& work) {
    const int first = kWideners == 2 ? warp_ / 4 : 0, steps = 2 * (work.endTile - work.firstTile);
    // Finding a run is a long chain of dependent instructions, so each lane finds that of another turn.
    auto locateFrom = [&](int step) { return locate(work, step + threadIdx.x % 32 * kWideners); };
    Fp8Source sources = locateFrom(first);
    uint32_t turn = 0;
#pragma unroll 1
    for (; turn < kAhead / kWideners; ++turn) loadAsync(first + turn * kWideners, sources.ofLane(turn));
#pragma unroll 1
    for (int step = first; step < steps; step += kWideners, turn = (turn + 1) % 32) {
      if (turn == 0) sources = locateFrom(step + kAhead);
      const Fp8Source next = sources.ofLane(turn);
      widen(step);
      loadAsync(step + kAhead, next);
    }
    // The zeros must not land on the next work's codes.
    ptx::waitForCopies<0>();
  }

  __device__ const Fp8Cache& cacheOf(uint32_t step) const { return step % 2 ? p_.v : p_.k; }

  // A step past the work's last has no rows.
  __device__ Fp8Source locate(const Work& work, uint32_t step) const {
    const int tile = work.endTile - 1 - step / 2;
    if (tile < work.firstTile) return {};
    return cacheOf(step).locate(p_.problem.batch, work, tile * Shared::kTileKeys + warp_ % 4 * kRunKeys);
  }

  __device__ void loadAsync(uint32_t step, const Fp8Source& source) {
    stages_.runs[warp_ % 4][step % kAhead].loadAsync(cacheOf(step), source);
    ptx::commitCopies();
  }

  __device__ void widen(uint32_t step) {
    auto& ring = step % 2 ? stages_.valueRing : stages_.keyRing;
    auto& tile = (step % 2 ? stages_.values : stages_.keys)[ring.stageOf(position_)];
    ptx::Barrier& written = ring.waitUntilEmpty(position_);
    ptx::waitForCopies<kAhead / kWideners - 1>();
    stages_.runs[warp_ % 4][step % kAhead].template widen<typename Shared::Element, Shared::kSplitsKeys ? 16 : 2>(
        tile, warp_ % 4 * kRunKeys);
    ptx::fenceForAsyncReads();
    __syncwarp();
    if (threadIdx.x % 32 == 0) written.arrive();
    position_ += kWideners == 2 ? 1 : step % 2;
  }

  const Fp8Params& p_;
  Shared& stages_;
  const int warp_;
  uint32_t position_ = 0;  // In both rings.
};

template <class Shared>
__global__ void __maxnreg__(168) hopperFp8Attention(const __grid_constant__ Fp8Params p) {
  extern __shared__ __align__(1024) uint8_t memory[];
  auto& stages = *reinterpret_cast<Shared*>(memory);
  const int warp = warpIndex();
  if (threadIdx.x == 0) stages.initialize(1);
  ptx::publishBarriers();

  if (warp >= Shared::kWarps) {
    ptx::shrinkRegistersTo<Shared::kGroups == 2 ? 88 : 136>();
    ptx::enterGrid();
    Widener<Shared>(p, stages, warp - Shared::kWarps).run();
    p.problem.batch.reportFaults(warp - Shared::kWarps, 4 * kWarpgroups - Shared::kWarps);
  } else {
    ptx::growRegistersTo<Shared::kGroups == 2 ? 208 : 232>();
    ptx::enterGrid();
    Consumer<Shared>(p.problem, stages, warp).run();
  }
}

template <class Shared>
void add(const std::string& name) {
  static_assert(sizeof(Shared) <= 227 * 1024);
  addKernel(name, hopperFp8Attention<Shared>, {128 * kWarpgroups, sizeof(Shared)});
}

WARPFUSE_KERNELS() {
  forEachHead([]<class T, int HeadSize>(Head<T, HeadSize>, const std::string& name) {
    add<Fp8Stages<T, HeadSize, 1>>("hopper.few-rows." + name + ".fp8");
    add<Fp8Stages<T, HeadSize, 2>>("hopper.many-rows." + name + ".fp8");
  });
}

}  // namespace
}  // namespace warpfuse
