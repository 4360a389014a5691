// The formats of an expert's weights. 16 bytes of them meet `kParts` times 16 bytes of activations, and `widen` gives
// the eight BF16 weights of one such part. For that it needs the `Factor` that `load` reads for a row at some depth.
#pragma once
#include <warpfuse/e4m3.cuh>

#include "tile.cuh"

namespace warpfuse::moe {

struct Bf16Weights {
  using Stored = bfloat16;
  struct Factor {};
  static constexpr int kParts = 1;
  static constexpr bool kHasFactorForEachRow = false;

  View<const Stored, 3> codes;
  WARPFUSE_FIELDS(codes)

  __device__ Factor load(int, int, int) const { return {}; }
  __device__ Words widen(const Words& words, int, Factor) const { return words; }
};

// Each weight is rounded to BF16 with its block's scale in it, as a dequantised model would hold it.
struct Fp8Weights {
  using Stored = uint8_t;
  using Factor = float;
  static constexpr int kParts = 2;
  static constexpr bool kHasFactorForEachRow = false;

  View<const Stored, 3> codes;
  View<const float, 3> scales;  // Of 128 x 128 blocks. Null where they go by rows.
  WARPFUSE_FIELDS(codes, scales)

  __device__ Factor load(int expert, int row, int depth) const {
    return scales.data ? scales.at(expert, row >> 7)[depth >> 7] : 1.0f;
  }

  __device__ Words widen(const Words& words, int part, Factor scale) const {
    Words wide;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float2 pair = __half22float2(widenE4m3Pair(words[2 * part + i / 2] >> i % 2 * 16));
      wide[i] = packPair<bfloat16>(__fmul_rn(pair.x, scale), __fmul_rn(pair.y, scale));
    }
    return wide;
  }
};

}  // namespace warpfuse::moe
