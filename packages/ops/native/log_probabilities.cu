// A block takes a row, and each thread the tokens that are a block's width apart. The likeliest tokens are found one by
// one: after each, the warp that held it looks for the next best of that thread's.
#include <warpfuse/fault.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "sampling.cuh"

namespace warpfuse {
namespace {

constexpr int kThreads = 1024;

struct Params {
  View<const float, 2> logits;
  View<const int32_t, 1> tokens;
  View<float, 1> chosen;
  View<int32_t, 2> ids;
  View<float, 2> values;
  int32_t vocabulary, top;
  FaultFlag pastEnd;
  WARPFUSE_FIELDS(logits, tokens, chosen, ids, values, vocabulary, top, pastEnd)
};

__global__ void __launch_bounds__(kThreads) logProbabilities(const __grid_constant__ Params p) {
  const int row = blockIdx.x;
  ptx::enterGrid();
  const int token = *p.tokens.at(row);
  if (token < 0 || token >= p.vocabulary) {
    for (int k = threadIdx.x; k < p.top; k += kThreads) *p.ids.at(row, k) = 0, *p.values.at(row, k) = 0;
    if (threadIdx.x == 0) *p.chosen.at(row) = 0;
    p.pastEnd.raiseIf(token >= p.vocabulary);
    return;
  }
  const float* logits = p.logits.at(row);
  auto scoreAt = [&](int i) { return isnan(logits[i]) ? -FLT_MAX : fminf(fmaxf(logits[i], -FLT_MAX), FLT_MAX); };
  auto bestBelow = [&](Key bound, int first, int apart) {
    Key best = 0;
#pragma unroll 8
    for (int i = first; i < p.vocabulary; i += apart) {
      const Key key = keyOf(scoreAt(i), i);
      best = max(best, key < bound ? key : 0);
    }
    return best;
  };

  Key own = bestBelow(~Key(0), threadIdx.x, kThreads);
  const float most = scoreOf(largestInBlock(own));
  float sum = 0;
#pragma unroll 8
  for (int i = threadIdx.x; i < p.vocabulary; i += kThreads) sum += __expf(scoreAt(i) - most);
  __syncthreads();
  const float logSum = logf(blockSum(sum));
  if (threadIdx.x == 0) *p.chosen.at(row) = scoreAt(token) - most - logSum;

  for (int k = 0; k < p.top; ++k) {
    const Key best = largestInBlock(own);
    const int holder = tokenOf(best) % kThreads;
    if (threadIdx.x / 32 != holder / 32) continue;
    const Key next = largestInWarp(bestBelow(best, holder + threadIdx.x % 32 * kThreads, 32 * kThreads));
    own = threadIdx.x == holder ? next : own;
    if (threadIdx.x == holder) *p.ids.at(row, k) = tokenOf(best), *p.values.at(row, k) = scoreOf(best) - most - logSum;
  }
}

WARPFUSE_KERNELS() { addKernel("logProbabilities", logProbabilities, {kThreads}); }

}  // namespace
}  // namespace warpfuse
