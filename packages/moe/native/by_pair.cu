// So few tokens that they seldom share an expert: every pair reads its own, and nothing is sorted. Blocks that take the
// same weight rows are neighbours, so pairs that do share them meet in L2. The second launch also adds up the choices.
#include <warpfuse/fault.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "pair_product.cuh"

namespace warpfuse::moe {
namespace {

// As in planByPair.ts.
constexpr int kMostDepthWarps = 4;
constexpr int kMostChoiceWarps = 9;

template <class Format>
struct GateUpParams {
  IndexView<2> ids;
  View<const bfloat16, 2> x;
  PairProduct<Format> product;
  View<bfloat16, 3> hidden;
  int32_t experts, columns;
  WARPFUSE_FIELDS(ids, x, product, hidden, experts, columns)
};

// Four-bit formats hold many scales.
template <class Format>
constexpr bool kIsLean = !Format::kHasFactorForEachRow && !kIsBlackwellBuild;

// A block gives eight hidden values of one pair. Its warps share out the depth.
template <class Format>
__global__ void __launch_bounds__(32 * kMostDepthWarps, kIsLean<Format> ? 4 : 3)
    gateUp(const __grid_constant__ GateUpParams<Format> p) {
  __shared__ float2 partials[kMostDepthWarps][8];
  const int token = blockIdx.x;
  const int choice = blockIdx.y;
  const int warp = warpIndex();
  const int lane = threadIdx.x % 32;
  ptx::enterGrid();
  const int64_t id = p.ids(token, choice);
  if (uniform(id < 0 || id >= p.experts)) return;
  const int expert = uniform(int(id));

  const int row = 8 * blockIdx.z + lane / 4;
  const float2 sums = p.product.multiply(expert, {row, row + p.columns}, p.x.at(token), warp, blockDim.x / 32);
  if (lane % 4 == 0) partials[warp][lane / 4] = sums;
  __syncthreads();
  if (threadIdx.x >= 8) return;
  float2 total = {};
#pragma unroll 1
  for (int i = 0; i < blockDim.x / 32; ++i) total = {total.x + partials[i][lane].x, total.y + partials[i][lane].y};
  p.hidden.at(token, choice)[8 * blockIdx.z + lane] = __float2bfloat16(__fmul_rn(ptx::silu(total.x), total.y));
}

template <class Format>
struct DownParams {
  IndexView<2> ids;
  FloatView<2> weights;
  View<const bfloat16, 3> hidden;
  PairProduct<Format> product;
  View<const bfloat16, 2> shared;
  View<bfloat16, 2> out;
  int32_t topK, experts, columns;
  uint32_t prefetchedStrips;  // Of 16 results.
  FaultFlag fault;
  WARPFUSE_FIELDS(ids, weights, hidden, product, shared, out, topK, experts, columns, prefetchedStrips, fault)
};

// A block gives 16 results of one token. Its warps share out the choices. A bound of 512 threads means 128 registers.
template <class Format>
__global__ void __launch_bounds__(kIsLean<Format> ? 512 : 32 * kMostChoiceWarps, 1)
    down(const __grid_constant__ DownParams<Format> p) {
  __shared__ float partials[kMostChoiceWarps][16];
  const int token = blockIdx.x;
  const int warp = warpIndex();
  const int lane = threadIdx.x % 32;
  const int upper = 16 * blockIdx.y + lane / 4;
  const int2 rows{upper, min(upper + 8, p.columns - 1)};
  // This keeps memory busy while gate and up end.
  if (blockIdx.y < p.prefetchedStrips) {
#pragma unroll 1
    for (int choice = warp; choice < p.topK; choice += blockDim.x / 32) {
      const int64_t guess = p.ids.template load<Load::Early>(token, choice);
      if (guess >= 0 && guess < p.experts)
        p.product.prefetch(guess, 16 * blockIdx.y, min(p.columns - 16 * int(blockIdx.y), 16));
    }
  }
  ptx::enterGrid();

  float2 sums = {};
#pragma unroll 1
  for (int choice = warp; choice < p.topK; choice += blockDim.x / 32) {
    const int64_t id = p.ids(token, choice);
    const float weight = p.weights(token, choice);
    float2 results;
    if (id >= 0 && id < p.experts) {
      results = p.product.multiply(id, rows, p.hidden.at(token, choice), 0, 1);
    } else if (id == p.experts && p.shared.data) {
      results = {__bfloat162float(p.shared.at(token)[rows.x]), __bfloat162float(p.shared.at(token)[rows.y])};
    } else {
      p.fault.raiseIf(id >= 0);
      continue;
    }
    sums = {fmaf(weight, results.x, sums.x), fmaf(weight, results.y, sums.y)};
  }
  if (lane % 4 < 2) partials[warp][lane % 4 * 8 + lane / 4] = lane % 4 ? sums.y : sums.x;
  __syncthreads();
  const int column = 16 * blockIdx.y + threadIdx.x;
  if (threadIdx.x >= 16 || column >= p.columns) return;
  float total = 0;
  for (int i = 0; i < blockDim.x / 32; ++i) total += partials[i][lane];
  p.out.at(token)[column] = __float2bfloat16(total);
}

template <class Format>
void addPairs(const std::string& format) {
  addKernel("pairs.gateUp." + format, gateUp<Format>, {32 * kMostDepthWarps});
  addKernel("pairs.down." + format, down<Format>, {32 * kMostChoiceWarps});
}

WARPFUSE_KERNELS() {
  addPairs<Bf16Weights>("bf16");
  addPairs<Fp8Weights>("fp8");
  addPairs<Int4Weights>("int4");
  addPairs<E2m1Weights>("e2m1");
}

}  // namespace
}  // namespace warpfuse::moe
