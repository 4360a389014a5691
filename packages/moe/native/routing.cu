// What comes before and after the experts' products: choosing experts, and the weighted sum.
#include <warpfuse/any_view.cuh>
#include <warpfuse/fault.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "choosing.cuh"

namespace warpfuse::moe {
namespace {

// As in the plans.
constexpr int kRouteWarps = 4;
constexpr int kSumThreads = 128;

struct RouteParams {
  FloatView<2> logits;
  FloatView<1> sharedGate;
  Choosing choosing;
  int32_t tokens;
  WARPFUSE_FIELDS(logits, sharedGate, choosing, tokens)
};

// A warp takes a token.
template <int Experts>
__global__ void __launch_bounds__(32 * kRouteWarps) route(const __grid_constant__ RouteParams p) {
  ptx::enterGrid();
  const int token = blockIdx.x * kRouteWarps + warpIndex();
  if (token >= p.tokens) return;
  const float sharedLogit = p.sharedGate.data ? p.sharedGate(token) : 0.0f;
  p.choosing.choose<Experts>(token, [&](int expert) { return p.logits(token, expert); }, sharedLogit);
}

struct SumParams {
  IndexView<2> ids;
  FloatView<2> weights;
  View<const bfloat16, 2> results, shared;  // By pair, and by token.
  View<bfloat16, 2> out;
  int32_t topK, experts, columns;
  FaultFlag fault;
  WARPFUSE_FIELDS(ids, weights, results, shared, out, topK, experts, columns, fault)
};

// A thread adds up eight columns of a token, in the order of its choices.
__global__ void __launch_bounds__(kSumThreads) weightedSum(const __grid_constant__ SumParams p) {
  constexpr int kInFlight = 9;  // Eight routed experts and a shared one.
  ptx::enterGrid();
  const int token = blockIdx.x;
  const int column = 8 * (blockIdx.y * kSumThreads + threadIdx.x);
  if (column >= p.columns) return;

  float2 sums[4] = {};
  bool isFaulty = false;
  for (int first = 0; first < p.topK; first += kInFlight) {
    int64_t ids[kInFlight];
    float weights[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      ids[i] = p.ids(token, min(first + i, p.topK - 1));
      weights[i] = p.weights(token, min(first + i, p.topK - 1));
    }
    Words rows[kInFlight] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const bool isShared = ids[i] == p.experts && p.shared.data;
      isFaulty |= ids[i] >= p.experts && !isShared;
      const bool counts = first + i < p.topK && (isShared || (ids[i] >= 0 && ids[i] < p.experts));
      const bfloat16* row = isShared ? p.shared.at(token) : p.results.at(token * p.topK + first + i);
      if (counts) rows[i] = *reinterpret_cast<const Words*>(row + column);
      weights[i] = counts ? weights[i] : 0.0f;
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        const float2 values = unpackPair<bfloat16>(rows[i][word]);
        sums[word] = {fmaf(weights[i], values.x, sums[word].x), fmaf(weights[i], values.y, sums[word].y)};
      }
    }
  }
  p.fault.raiseIf(isFaulty);
  Words packed;
#pragma unroll
  for (int word = 0; word < 4; ++word) packed[word] = packPair<bfloat16>(sums[word].x, sums[word].y);
  *reinterpret_cast<Words*>(p.out.at(token) + column) = packed;
}

WARPFUSE_KERNELS() {
  addKernel("route.256", route<256>, {32 * kRouteWarps});
  addKernel("route.1024", route<kMostExperts>, {32 * kRouteWarps});
  addKernel("weighted-sum", weightedSum, {kSumThreads});
}

}  // namespace
}  // namespace warpfuse::moe
