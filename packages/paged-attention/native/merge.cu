// Joins the items whose keys were split. There is a block for each worker, and those that took an item over from
// another share its values equally: so a block has about the same work, whether the item has two parts or a hundred.
#include <warpfuse/attention/softmax.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "batch.cuh"
#include "results.cuh"

namespace warpfuse {
namespace {

// Enough to join six heads' four drafts in one trip to memory, and few enough registers to wait beside hopper.cu.
constexpr int kThreads = 512, kRegisters = 48;
constexpr int kInFlight = 4;  // Parts that a thread loads at once.

struct Params {
  Batch batch;
  Results results;
  const Work* splits;
  int32_t quadShift;  // A row has 2^this runs of four values.
  DType dtype;
  WARPFUSE_FIELDS(batch, results, splits, quadShift, dtype)
};

// Four values, weighted by 2^top in all.
struct Sum {
  float top = -INFINITY, weight = 0;
  float4 values = {};

  __device__ void add(const Sum& other) {
    const float most = fmaxf(top, other.top), base = most == -INFINITY ? 0 : most;
    const float own = ptx::exp2Approximate(top - base), theirs = ptx::exp2Approximate(other.top - base);
    auto mix = [&](float a, float b) { return fmaf(a, own, b * theirs); };
    top = most, weight = mix(weight, other.weight);
    values = {mix(values.x, other.values.x), mix(values.y, other.values.y), mix(values.z, other.values.z),
              mix(values.w, other.values.w)};
  }

  __device__ Sum ofLane(int apart) const {
    auto get = [&](float own) { return __shfl_xor_sync(~0u, own, apart); };
    return {get(top), get(weight), {get(values.x), get(values.y), get(values.z), get(values.w)}};
  }
};

__global__ void __maxnreg__(kRegisters) merge(const __grid_constant__ Params p) {
  // The next kernel may take its place at once: it still waits for this one, and so for the one before.
  ptx::admitNextGrid();
  ptx::waitForEarlierGrids();
  const Work work = p.splits[blockIdx.x];
  if (work.rows == 0) return;

  // Where there are many parts, 2^laneShift lanes share them out for each quad.
  const int laneShift = min(32 - __clz((work.parts - 1) / kInFlight), 5), lanes = 1 << laneShift;
  const uint32_t quads = work.rows << p.quadShift, index = blockIdx.x - work.firstWorker - 1, blocks = work.parts - 1;
  const uint32_t end = quads * (index + 1) / blocks;
  for (uint32_t first = quads * index / blocks; first < end; first += kThreads >> laneShift) {
    const uint32_t wanted = first + (threadIdx.x >> laneShift), quad = min(wanted, end - 1);
    const uint32_t stripe = quad / 4 / work.rows, row = quad / 4 - stripe * work.rows;
    Sum sum;
    for (int part = threadIdx.x & lanes - 1; part < work.parts; part += kInFlight * lanes) {
      Sum parts[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int own = part + i * lanes, slot = 2 * (work.firstWorker + own) + (own == 0);
        if (own >= work.parts) continue;
        parts[i] = {p.results.partialLse[slot * p.results.slotRows + row], 1,
                    p.results.partials[slot * p.results.slotQuads + quad]};
      }
#pragma unroll
      for (const Sum& it : parts) sum.add(it);
    }
    for (int apart = 1; apart < lanes; apart *= 2) sum.add(sum.ofLane(apart));
    if (wanted >= end || (threadIdx.x & lanes - 1) != 0) continue;

    const int2 place = p.batch.placeOf(work, row);
    const float factor = sum.weight == 0 ? 0 : ptx::reciprocalApproximate(sum.weight);
    auto* pairs = reinterpret_cast<uint32_t*>(p.results.out.at(place.x, place.y)) + 8 * stripe + quad % 4;
    pairs[0] = packPair(p.dtype, sum.values.x * factor, sum.values.y * factor);
    pairs[4] = packPair(p.dtype, sum.values.z * factor, sum.values.w * factor);
    if (quad == 4 * row) *p.results.lse.at(place.y, place.x) = (sum.top + __log2f(sum.weight)) * kLn2;
  }
}

WARPFUSE_KERNELS() { addKernel("merge", merge, {kThreads}); }

}  // namespace
}  // namespace warpfuse
