// A softmax from INT32 scores to FP8 probabilities with no exponential and no conversion, the two instructions that
// otherwise hold 8-bit attention to half of the tensor cores' speed.
//
// An E4M3 code grows by 8 when its value doubles, and linearly in between. So 8 times a score in base 2, rounded down,
// is the code of its exponential to within 3% RMS, where the nearest code would be within 2.7%. Each tile's largest
// score gets the code of 256, and the tile's product is weighted in FP32 afterwards.
#pragma once
#include <warpfuse/ptx/math.cuh>
#include <warpfuse/warp.cuh>

#include "codes.cuh"

namespace warpfuse::joint {

// Of each four registers, two belong to a thread's upper row and two to the row 8 below.
using Scores = int32_t[kTileKeys / 2];
using Probabilities = uint32_t[kTileKeys / 8];
using Product = float[kValueRows / 2];

// Leaves each score's code in its top byte, and gives the row's largest in base 2.
__device__ inline float encodeRow(Scores& scores, int half, float scale) {
  constexpr float kTopCode = 120.02f, kOne = 0x1p24f;
  auto score = [&](int i) -> int32_t& { return scores[i / 2 * 4 + 2 * half + i % 2]; };
  const float step = rintf(fminf(fmaxf(scale * (8 * kOne), 1), kOne / 4));
  const int factor = step, span = __float2int_ru(kTopCode * kOne * ptx::reciprocalApproximate(step));
  int most[2] = {score(0), score(1)};
#pragma unroll
  for (int i = 2; i < kTileKeys / 4; i += 2) most[i / 2 % 2] = __vimax3_s32(most[i / 2 % 2], score(i), score(i + 1));
  const int top = warpMax<4>(max(most[0], most[1]));
#pragma unroll
  for (int i = 0; i < kTileKeys / 4; ++i) score(i) = __viaddmax_s32(score(i), span - top, 0) * factor;
  return top * scale;
}

// As the register operand of the next product.
__device__ inline void gatherCodes(Probabilities& probabilities, const Scores& codes) {
#pragma unroll
  for (int i = 0; i < kTileKeys / 8; ++i) {
    const int32_t* at = codes + i / 2 * 8 + i % 2 * 2;
    probabilities[i] = __byte_perm(__byte_perm(at[0], at[1], 0x73), __byte_perm(at[4], at[5], 0x73), 0x5410);
  }
}

// The sum of a row's tiles, each times 2^(its largest score - base).
struct Total {
  float outputs[kValueSize / 2] = {}, sums[2] = {}, bases[2] = {-INFINITY, -INFINITY};

  __device__ void moveBases(const float (&tops)[2]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float base = fmaxf(bases[half], tops[half]), correction = ptx::exp2Approximate(bases[half] - base);
      bases[half] = base, sums[half] *= correction;
#pragma unroll
      for (int i = 0; i < kValueSize / 4; ++i) outputs[i / 2 * 4 + 2 * half + i % 2] *= correction;
    }
  }

  __device__ void add(const Product& product, const float (&tops)[2], float valueScale) {
    // FP32 has room for weights far above 1, so the bases seldom move.
    constexpr float kSlack = 24;
    if (uniform(tops[0] > bases[0] + kSlack || tops[1] > bases[1] + kSlack)) moveBases(tops);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float weight = ptx::exp2Approximate(tops[half] - bases[half]), factor = weight * valueScale;
      sums[half] = fmaf(product[kValueSize / 2 + 2 * half], weight, sums[half]);
#pragma unroll
      for (int i = 0; i < kValueSize / 4; ++i) {
        const int at = i / 2 * 4 + 2 * half + i % 2;
        outputs[at] = fmaf(product[at], factor, outputs[at]);
      }
    }
  }
};

}  // namespace warpfuse::joint
