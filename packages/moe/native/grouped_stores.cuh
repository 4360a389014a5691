// The epilogues of Hopper's grouped GEMM. Each pair's row goes to a place of its own, straight from the registers. For
// that the weight rows reach shared memory in an order that leaves a lane eight neighbouring columns of every 32.
#pragma once
#include <warpfuse/e4m3.cuh>
#include <warpfuse/gemm/epilogue.cuh>
#include <warpfuse/warp.cuh>

#include "tile.cuh"

namespace warpfuse::moe {

// A lane's upper (0) or lower (1) row of a tile.
struct RowSums {
  const float (&sums)[128];
  int row;

  // The first (0) or second (1) four of its columns among the `run`th 32.
  __device__ float4 four(int run, int half) const {
    const int first = 16 * run + 8 * half + 2 * row;
    return {sums[first], sums[first + 1], sums[first + 4], sums[first + 5]};
  }
};

// SwiGLU as FP8. A tile's 128 results in a row are the run that shares a scale, and four lanes hold them.
struct HiddenStore {
  static constexpr bool kIsSwiglu = true;

  View<uint8_t, 2> codes;
  View<float, 2> scales;
  WARPFUSE_FIELDS(codes, scales)

  // `across` numbers the tile along the row. A negative pair is not stored.
  __device__ void store(RowSums sums, int pair, int across) const {
    float4 y[8];
    uint32_t largest = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      y[i] = swiglu(sums.four(i / 2, i % 2), sums.four(4 + i / 2, i % 2));
      for (float it : {y[i].x, y[i].y, y[i].z, y[i].w}) largest = max(largest, magnitudeBits(it));
    }
    const Fp8Scale scale(warpMax<4>(largest));
    if (pair < 0) return;
    uint8_t* const out = codes.at(pair) + 128 * across + threadIdx.x % 4 * 8;
#pragma unroll
    for (int run = 0; run < 4; ++run)
      *reinterpret_cast<uint2*>(out + 32 * run) = {scale.pack(y[2 * run]), scale.pack(y[2 * run + 1])};
    if (threadIdx.x % 4 == 0) scales.at(pair)[across] = scale.stored();
  }
};

struct ResultStore {
  static constexpr bool kIsSwiglu = false;

  View<bfloat16, 2> results;
  int32_t columns;  // A multiple of 128.
  WARPFUSE_FIELDS(results, columns)

  __device__ void store(RowSums sums, int pair, int across) const {
    if (pair < 0) return;
    bfloat16* const out = results.at(pair) + 256 * across + threadIdx.x % 4 * 8;
#pragma unroll
    for (int run = 0; run < 8; ++run) {
      if (run == 4 && 256 * across + 128 == columns) return;
      const float4 left = sums.four(run, 0);
      const float4 right = sums.four(run, 1);
      *reinterpret_cast<Words*>(out + 32 * run) = {
          packPair<bfloat16>(left.x, left.y), packPair<bfloat16>(left.z, left.w), packPair<bfloat16>(right.x, right.y),
          packPair<bfloat16>(right.z, right.w)};
    }
  }
};

}  // namespace warpfuse::moe
