// Makes the largest of a row's approximate logits exact. Each thread finds the best token of one class, and eight
// neighbouring threads share a sector. Each warp then multiplies out one of the best among the block's candidates.
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/view.cuh>

#include "eight.cuh"

namespace warpfuse {
namespace {

constexpr int kGroups = 16;
constexpr int kWarps = 8;
constexpr int kThreads = 32 * kWarps;
constexpr int kClasses = kGroups * kThreads;
constexpr int kLoads = 16;  // In flight for each thread.

struct Params {
  View<float, 2> logits;
  FloatView<2> x, weight;
  int32_t vocabulary, width;
  WARPFUSE_FIELDS(logits, x, weight, vocabulary, width)
};

struct alignas(8) Candidate {
  float logit;
  int token;

  // Ties go to the lower token, and NaN never wins.
  __device__ bool beats(Candidate other) const {
    return logit > other.logit || (logit == other.logit && token < other.token);
  }
};

__global__ void __launch_bounds__(kThreads) rescoreLogits(const __grid_constant__ Params p) {
  __shared__ Candidate found[kThreads];
  __shared__ int chosen[kWarps];
  const int row = blockIdx.x, lane = threadIdx.x % 32;
  const int first = 8 * (threadIdx.x / 8 * kGroups + blockIdx.y) + threadIdx.x % 8;
  ptx::enterGrid();

  Candidate best = {-INFINITY, first};
  for (int batch = first; batch < p.vocabulary; batch += kLoads * kClasses) {
    Candidate loaded[kLoads];
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const int token = batch + i * kClasses;
      loaded[i] = {token < p.vocabulary ? *p.logits.at(row, token) : -INFINITY, token};
    }
    for (Candidate it : loaded)
      if (it.beats(best)) best = it;
  }
  found[threadIdx.x] = best;
  __syncthreads();
  int rank = 0;
#pragma unroll 16
  for (int other = 0; other < kThreads; ++other) rank += found[other].beats(best);
  if (rank < kWarps) chosen[rank] = best.token;
  __syncthreads();
  const int token = chosen[threadIdx.x / 32];
  if (token >= p.vocabulary) return;

  float sum = 0;
#pragma unroll 5
  for (int column = 8 * lane; column < p.width; column += 8 * 32) {
    const Eight weights = Eight::unpack<bfloat16>(loadVector(p.weight.at(token) + column));
    const Eight inputs = Eight::unpack<bfloat16>(loadVector(p.x.at(row) + column));
#pragma unroll
    for (int i = 0; i < 8; ++i) sum = fmaf(weights.x[i], inputs.x[i], sum);
  }
#pragma unroll
  for (int apart = 1; apart < 32; apart *= 2) sum += __shfl_xor_sync(~0u, sum, apart);
  if (lane == 0) *p.logits.at(row, token) = sum;
}

WARPFUSE_KERNELS() { addKernel("rescoreLogits", rescoreLogits, {kThreads}); }

}  // namespace
}  // namespace warpfuse
