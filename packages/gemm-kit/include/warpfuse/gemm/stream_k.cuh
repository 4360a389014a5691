// Joins the pieces of a shared tile. A warp that finds others still to come leaves its sums and goes on; the last one
// gathers them all. Nobody waits for anybody.
#pragma once
#include <warpfuse/gemm/schedule.cuh>

namespace warpfuse {

struct PartialSums {
  void* sums;         // [workers + sharedTiles, warps of a cluster, sums / 4, lanes]
  int32_t* arrivals;  // [sharedTiles, warps of a cluster], zero at the start and the end.
  WARPFUSE_FIELDS(sums, arrivals)

  // `warp` is numbered among the cluster's `warps`. True in the warp that then holds the total.
  // These vectors decide the registers of `own`. With pairs swapped, FP8's sums and parts lie in different banks.
  template <bool SwapsPairs, class Sum, int Count>
  __device__ bool combine(Sum (&own)[Count], int2 workers, int worker, int sharedTile, int warp, int warps) const {
    const int lane = threadIdx.x % 32, others = workers.y - workers.x;
    // Through casts of bits, the compiler would copy the accumulator in the main loop and wait for every product.
    using Four = std::conditional_t<std::is_same_v<Sum, float>, float4, int4>;
    auto partialOf = [&](int owner) {
      return static_cast<Four*>(sums) + ((owner + sharedTile) * warps + warp) * (Count / 4) * 32 + lane;
    };
    auto at = [&](int i) -> Sum& { return own[i ^ SwapsPairs]; };
    int32_t* arrived = arrivals + sharedTile * warps + warp;

    // Floats must be added in the same order whoever comes last, so then even the last warp's sums go through memory.
    const bool isOrdered = std::is_same_v<Sum, float> && others > 1;
    if (isOrdered || __shfl_sync(~0u, __ldcg(arrived), 0) < others) {
#pragma unroll
      for (int i = 0; i < Count; i += 4)
        __stcg(partialOf(worker) + 8 * i, Four{at(i), at(i + 1), at(i + 2), at(i + 3)});
      __threadfence();
      __syncwarp();
      if (__shfl_sync(~0u, lane == 0 ? atomicAdd(arrived, 1) : 0, 0) < others) return false;
    }
    __threadfence();
    if (lane == 0) *arrived = 0;
    if (isOrdered) {
#pragma unroll
      for (Sum& sum : own) sum = 0;
    }
    for (int other = workers.x; other <= workers.y; ++other) {
      if (other == worker && !isOrdered) continue;
#pragma unroll
      for (int i = 0; i < Count; i += 4) {
        const Four part = __ldcg(partialOf(other) + 8 * i);
        at(i) += part.x, at(i + 1) += part.y;
        at(i + 2) += part.z, at(i + 3) += part.w;
      }
    }
    return true;
  }
};

}  // namespace warpfuse
