// gdnStep and gdnStepCommit. A block takes one value head of one sequence.
//
// The stored state lags behind by the entries of its log. A step reads both, folds the log into the state in
// registers, and multiplies that by all new keys and queries at once. The delta rule is then a few corrections to those
// products, and its updates join the log. The state is stored only when they would not fit.
#include <warpfuse/ptx/barrier.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "outputs.cuh"
#include "prefetch.cuh"

namespace warpfuse::step {
namespace {

constexpr int kLastWarp = kWarps - 1;

// The most warps that a block has beyond its usual ones, to project the gates. With eight a thread has 128 registers,
// so two blocks without them fit an SM. From sm_120 on that would spill, and one block keeps up with memory.
template <bool kIsDense>
constexpr int kProjectors = kIsDense && kBuildArchitecture < 1200 ? kWarps : 2;

// Named barriers, by what is in shared memory after each.
enum Ready { kInputs = 1, kPartialGates, kProducts, kOutputs };

// No gate is needed before the products are ready, so their projection takes no time from the rest.
template <bool kIsDense>
__device__ void runProjector(const Params<kIsDense>& p, const Place& place, int warp, Shared& shared) {
  const int warps = kIsHopperBuild ? kProjectors<kIsDense> : blockDim.x / 32 - kWarps;
  projectGates(p, place, warps, shared);
  ptx::syncNamed(kPartialGates, 32 * warps);
  if (warp == kWarps) {
    stageGates(p, place, shared, [&](int which) {
      float sum = 0;
      for (int i = 0; i < warps; ++i) sum += shared.partialGates[i][which][lane()];
      return float(bfloat16(sum));
    });
  }
  __syncwarp();
  ptx::arriveNamed(kProducts, blockDim.x);
}

template <class State, bool kIsDense>
__global__ void __launch_bounds__(kThreads + 32 * kProjectors<kIsDense>, 1)
    step(const __grid_constant__ Params<kIsDense> p) {
  __shared__ Shared shared;
  const Sequences& sequences = p.sequences;
  const uint32_t block = blockIdx.x - sequences.sweepers;
  const int warp = warpIndex();
  Place place = p.placeOf(block);
  // Before `enterGrid` the indices may be stale, which costs no more than a wasted fetch.
  if (kIsDense && block < p.firstWave) {
    prefetchWeights(p, place);
    if (warp == kLastWarp) prefetchSlot<State>(p, p.template withSlot<Load::Early>(place), kEntries);
  }
  ptx::enterGrid();
  if (blockIdx.x < sequences.sweepers) return sequences.sweep([&](int row) { storeZeros(p, row); });
  const Channels channels(p, place, warp);
  const RawFilters filters = channels.loadFilters(p);
  place = p.withRows(p.withSlot(place));
  if (place.slot < 0 || place.count == 0) return;
  if (warp >= kWarps) return runProjector(p, place, warp, shared);

  // Loads return in order, so the convolution's go first, and it runs while the state is on its way.
  const Log log(p, place);
  if (warp < kConvWarps) channels.fetch(p, place, shared);
  ptx::commitCopies();
  const StoredState<State, kIsDense> state(p, place);
  if (warp < kTokens / 2) fetchGates(p, place, shared);
  const int live = log.live(place.accepted);
  log.fetch(p, live, shared);
  ptx::commitCopies();

  const bool prefetches = kIsDense && warp == kLastWarp && p.ahead > 0 && block + p.ahead >= p.firstWave;
  auto later = [&] { return p.withSlot(p.placeOf(block + p.ahead)); };
  if (warp < kConvWarps) {
    ptx::waitForCopies<1>();
    __syncwarp();
    channels.convolve(p, filters, place.count, shared);
  } else if (warp == kLastWarp) {
    if (prefetches) prefetchSlot<State>(p, later(), 0);
    stageNormWeights(p, shared);
  } else if (!p.hidden.data) {
    stageGates(p, place, shared, [&](int which) { return (which ? p.a : p.b)(place.firstRow + lane(), place.head); });
  }
  ptx::waitForCopies<0>();
  __syncwarp();
  ptx::syncNamed(kInputs, kThreads);

  // A key head's window serves several blocks, so the last to have read it stores the new one.
  const uint32_t otherReaders = p.headsPerKey.value - 1;
  uint32_t earlierReaders = 0;
  if (threadIdx.x == 0 && p.window.data)
    earlierReaders = atomicInc(p.readers + place.sequence * p.keyHeads + place.keyHead, otherReaders);

  if (warp == kLastWarp) multiplyVectors(p, shared);
  const bool isFull = live + place.count > kEntries;
  const Backlog backlog(log.own, live, shared);
  Products products;
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    Group fours;
    state.widen(fours, group);
    backlog.applyTo(fours, group, shared);
    state.storeIf(isFull, fours, group);
    products.add(fours, group, shared);
  }
  products.store(shared);
  if (threadIdx.x == 0) shared.isLastReader = earlierReaders == otherReaders;
  __syncwarp();
  ptx::syncNamed(kProducts, blockDim.x);

  // Half of the warps solve, and the others store what is known already.
  const int settled = isFull ? 0 : live;
  if (warp < kWarps / 2) {
    if (threadIdx.x < p.values()) solveColumn(p, threadIdx.x, place.count, log.entry(p, settled), shared);
  } else {
    logKeys(p, log, settled, place.count, shared);
    const int drafted = log.drafted();
#pragma unroll 1
    for (int i = warp - kWarps / 2; i < kConvWarps && p.window.data; i += kWarps / 2)
      Channels(p, place, i).storeWindow(p, place.slot, place.count, drafted, shared);
    __syncwarp();
    if (prefetches) prefetchEntries(p, later());
  }
  __syncwarp();
  ptx::syncNamed(kOutputs, kThreads);

  if (warp < place.count) storeOutput(p, place.head, place.firstRow + warp, warp, shared);
}

template <class State, bool kIsDense>
__global__ void __launch_bounds__(kThreads, 1) commit(const __grid_constant__ Params<kIsDense> p) {
  __shared__ Shared shared;
  ptx::enterGrid();
  const Place place = p.withSlot(p.placeOf(blockIdx.x));
  if (place.slot < 0) return;

  const Log log(p, place);
  const int live = log.live(place.accepted);
  if (live == 0) return;
  const StoredState<State, kIsDense> state(p, place);
  log.fetch(p, live, shared);
  ptx::commitCopies();
  ptx::waitForCopies<0>();
  __syncthreads();

  const Backlog backlog(log.own, live, shared);
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    Group fours;
    state.widen(fours, group);
    backlog.applyTo(fours, group, shared);
    state.storeIf(true, fours, group);
  }
  if (threadIdx.x < kHeaderFloats) log.header[threadIdx.x] = 0;
}

template <class State, bool kIsDense>
void addBoth(const std::string& name) {
  addKernel("step." + name, step<State, kIsDense>, {kThreads + 32 * kProjectors<kIsDense>});
  addKernel("stepCommit." + name, commit<State, kIsDense>, {kThreads});
}

WARPFUSE_KERNELS() {
  addBoth<float, true>("float32.dense");
  addBoth<float, false>("float32.general");
  addBoth<bfloat16, true>("bfloat16.dense");
  addBoth<bfloat16, false>("bfloat16.general");
}

}  // namespace
}  // namespace warpfuse::step
