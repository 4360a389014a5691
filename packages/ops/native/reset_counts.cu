// Each block clears a range of a slot's counts, then enters the request's tokens that fall in it.
#include <warpfuse/fault.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "sampling.cuh"

namespace warpfuse {
namespace {

constexpr int kThreads = 1024, kTokensPerBlock = 4096;

struct Params {
  View<int32_t, 2> counts;
  View<const int32_t, 1> slot, prompt, generated;
  int32_t slotCount, vocabulary, promptLength, generatedLength;
  FaultFlag pastEnd;
  WARPFUSE_FIELDS(counts, slot, prompt, generated, slotCount, vocabulary, promptLength, generatedLength, pastEnd)
};

__global__ void __launch_bounds__(kThreads) resetCounts(const __grid_constant__ Params p) {
  const int first = blockIdx.x * kTokensPerBlock, end = min(first + kTokensPerBlock, p.vocabulary);
  ptx::enterGrid();
  const int slot = *p.slot.data;
  p.pastEnd.raiseIf(slot >= p.slotCount);
  if (slot < 0 || slot >= p.slotCount) return;
  for (int token = first + threadIdx.x; token < end; token += kThreads) *p.counts.at(slot, token) = 0;
  __syncthreads();
  for (int i = threadIdx.x; i < p.promptLength; i += kThreads) {
    const int token = *p.prompt.at(i);
    if (token >= first && token < end) atomicOr(p.counts.at(slot, token), kInPrompt);
    p.pastEnd.raiseIf(token >= p.vocabulary);
  }
  for (int i = threadIdx.x; i < p.generatedLength; i += kThreads) {
    const int token = *p.generated.at(i);
    if (token >= first && token < end) atomicAdd(p.counts.at(slot, token), 1);
    p.pastEnd.raiseIf(token >= p.vocabulary);
  }
}

WARPFUSE_KERNELS() { addKernel("resetCounts", resetCounts, {kThreads}); }

}  // namespace
}  // namespace warpfuse
