// Makes the largest of a row's approximate logits exact. A block has eight neighbouring classes of tokens, so that it
// reads whole sectors: all its threads look for each class's best token, and then each warp multiplies one of those
// out.
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/view.cuh>

#include "eight.cuh"

namespace warpfuse {
namespace {

constexpr int kClasses = 128;
constexpr int kWarps = 8;
constexpr int kThreads = 32 * kWarps;

struct Params {
  View<float, 2> logits;
  FloatView<2> x, weight;
  int32_t vocabulary, width;
  WARPFUSE_FIELDS(logits, x, weight, vocabulary, width)
};

struct Candidate {
  float logit;
  int token;

  // Ties go to the lower token, and NaN never wins.
  __device__ void challenge(Candidate other) {
    if (other.logit > logit || (other.logit == logit && other.token < token)) *this = other;
  }
};

__global__ void __launch_bounds__(kThreads) rescoreLogits(const __grid_constant__ Params p) {
  __shared__ Candidate found[kThreads];
  const int row = blockIdx.x, lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const int first = blockIdx.y * kWarps + threadIdx.x % kWarps;
  ptx::enterGrid();

  Candidate best = {-INFINITY, first};
#pragma unroll 16
  for (int token = first + threadIdx.x / kWarps * kClasses; token < p.vocabulary; token += 32 * kClasses)
    best.challenge({*p.logits.at(row, token), token});
  found[threadIdx.x] = best;
  __syncthreads();
  best = found[lane * kWarps + warp];
#pragma unroll
  for (int apart = 1; apart < 32; apart *= 2)
    best.challenge({__shfl_xor_sync(~0u, best.logit, apart), __shfl_xor_sync(~0u, best.token, apart)});
  if (best.token >= p.vocabulary) return;

  float sum = 0;
#pragma unroll 5
  for (int column = 8 * lane; column < p.width; column += 8 * 32) {
    const Eight weights = Eight::unpack<bfloat16>(loadVector(p.weight.at(best.token) + column));
    const Eight inputs = Eight::unpack<bfloat16>(loadVector(p.x.at(row) + column));
#pragma unroll
    for (int i = 0; i < 8; ++i) sum = fmaf(weights.x[i], inputs.x[i], sum);
  }
#pragma unroll
  for (int apart = 1; apart < 32; apart *= 2) sum += __shfl_xor_sync(~0u, sum, apart);
  if (lane == 0) *p.logits.at(row, best.token) = sum;
}

WARPFUSE_KERNELS() { addKernel("rescoreLogits", rescoreLogits, {kThreads}); }

}  // namespace
}  // namespace warpfuse
