// Queries and keys after their norm and RoPE, for attention in 16 bits. Both of a token share one read of its angles.
#include <warpfuse/ptx/grid.cuh>

#include "heads.cuh"

namespace warpfuse::joint {
namespace {

constexpr int kThreads = 128;

struct Params {
  Heads heads;
  View<uint16_t, 4> turned[2];
  Divisor headCount;
  WARPFUSE_FIELDS(heads, turned, headCount)
};

template <class T>
__global__ void __launch_bounds__(kThreads) turnHeads(const __grid_constant__ Params p) {
  const auto [token, head] = p.headCount.divide(blockIdx.x * (kThreads / kHeadLanes) + threadIdx.x / kHeadLanes);
  const int batch = blockIdx.y;
  ptx::enterGrid();
  const StoredHead stored[] = {p.heads.load(kQuery, batch, token, head), p.heads.load(kKey, batch, token, head)};
  const Angles angles = p.heads.anglesOf(min(int(token), p.heads.tokens - 1));
#pragma unroll
  for (Side side : {kQuery, kKey}) {
    const Sixteen turned = p.heads.turned<T>(side, token, stored[side], angles);
    for (int half = 0; half < 2 && p.heads.has(side, token); ++half) {
      auto pair = [&](int i) { return packPair<T>(turned.x[8 * half + i], turned.x[8 * half + i + 1]); };
      uint16_t* row = p.turned[side].at(batch, p.heads.rowOf(side, token), head);
      *reinterpret_cast<uint4*>(row + Heads::columnOf(half)) = {pair(0), pair(2), pair(4), pair(6)};
    }
  }
}

WARPFUSE_KERNELS() {
  addKernel("joint.turn.bfloat16", turnHeads<bfloat16>, {kThreads});
  addKernel("joint.turn.float16", turnHeads<float16>, {kThreads});
}

}  // namespace
}  // namespace warpfuse::joint
