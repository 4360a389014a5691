// Row tiles that would leave most of the last wave idle are cut along their keys, so that every block has a piece. Each
// warp leaves its sums in memory, and the last to arrive adds them all up in a fixed order.
#pragma once
#include <warpfuse/ptx/math.cuh>

#include "sequences.cuh"

namespace warpfuse {

struct LastWave {
  uint32_t wholeWorks, pieces;  // The works after the whole ones have `pieces` indices each.
  float4* sums;                 // [cut works, warps of a cluster, pieces, 17, lanes]
  uint32_t* arrivals;           // [cut works, warps of a cluster], zero at the start and the end.
  WARPFUSE_FIELDS(wholeWorks, pieces, sums, arrivals)

  struct Piece {
    int work, index, count;

    __device__ int firstOf(int tiles) const { return tiles * index / count; }
    __device__ int endOf(int tiles) const { return tiles * (index + 1) / count; }
  };

  __device__ uint32_t indicesFor(uint32_t works) const { return wholeWorks + (works - wholeWorks) * pieces; }

  __device__ Piece pieceAt(uint32_t index) const {
    if (index < wholeWorks) return {int(index), 0, 1};
    return {int(wholeWorks + (index - wholeWorks) / pieces), int((index - wholeWorks) % pieces), int(pieces)};
  }

  // `outputs` and `rowSums` are relative to 2^bases. True in the warp that then holds the total.
  __device__ bool join(const Piece& piece, int warp, int warps, float (&outputs)[kValueSize / 2], float (&rowSums)[2],
                       float (&bases)[2]) const {
    constexpr int kVectors = kValueSize / 8;
    if (piece.count == 1) return true;
    const int slot = (piece.work - wholeWorks) * warps + warp, lane = threadIdx.x % 32;
    auto at = [&](int index, int vector) {
      return sums + ((slot * pieces + index) * (kVectors + 1) + vector) * 32 + lane;
    };
#pragma unroll
    for (int i = 0; i < kVectors; ++i)
      __stcg(at(piece.index, i), {outputs[4 * i], outputs[4 * i + 1], outputs[4 * i + 2], outputs[4 * i + 3]});
    __stcg(at(piece.index, kVectors), {bases[0], bases[1], rowSums[0], rowSums[1]});
    __threadfence();
    __syncwarp();
    if (__shfl_sync(~0u, lane == 0 ? atomicInc(arrivals + slot, pieces - 1) : 0, 0) < pieces - 1) return false;
    __threadfence();

    bases[0] = bases[1] = -INFINITY;
#pragma unroll 1
    for (int index = 0; index < pieces; ++index) {
      const float4 head = __ldcg(at(index, kVectors));
      float own[2], other[2];
      for (int half = 0; half < 2; ++half) {
        const float base = half ? head.y : head.x, top = fmaxf(bases[half], base);
        own[half] = ptx::exp2Approximate(bases[half] - top), other[half] = ptx::exp2Approximate(base - top);
        bases[half] = top, rowSums[half] = fmaf(half ? head.w : head.z, other[half], rowSums[half] * own[half]);
      }
#pragma unroll
      for (int i = 0; i < kVectors; ++i) {
        const float4 part = __ldcg(at(index, i));
        for (int j = 0; j < 4; ++j)
          outputs[4 * i + j] = fmaf((&part.x)[j], other[j / 2], outputs[4 * i + j] * own[j / 2]);
      }
    }
    return true;
  }
};

}  // namespace warpfuse
