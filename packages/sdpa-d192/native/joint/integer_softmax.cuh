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

// A tile's way from scores to codes, in three steps that wait for different things.
class Encoder {
 public:
  __device__ Encoder(const float (&queryScales)[2], float keyScale) {
    constexpr float kTopCode = 120.02f, kOne = 0x1p24f;  // A code is the top byte of a product.
    for (int half = 0; half < 2; ++half) {
      scales_[half] = queryScales[half] * keyScale;
      factors_[half] = __float2int_rn(fminf(fmaxf(scales_[half] * (8 * kOne), 1), kOne / 4));
      offsets_[half] = __float2int_ru(kTopCode * kOne * ptx::reciprocalApproximate(factors_[half]));
    }
  }

  // Gives each row's largest score, in base 2.
  __device__ void findTops(const Scores& scores, float (&tops)[2]) {
    int most[4];
#pragma unroll
    for (int i = 0; i < kTileKeys / 4; ++i)
      most[i % 4] =
          i < 4 ? max(scores[2 * i], scores[2 * i + 1]) : __vimax3_s32(most[i % 4], scores[2 * i], scores[2 * i + 1]);
    int both[] = {max(most[0], most[2]), max(most[1], most[3])};
    for (int apart : {1, 2}) {
      for (int& it : both) it = max(it, __shfl_xor_sync(~0u, it, apart));
    }
    for (int half = 0; half < 2; ++half) offsets_[half] -= both[half], tops[half] = both[half] * scales_[half];
  }

  // As the register operand of the next product.
  __device__ void encode(const Scores& scores, Probabilities& probabilities) const {
#pragma unroll
    for (int i = 0; i < kTileKeys / 8; ++i) {
      auto code = [&](int j) {
        return __viaddmax_s32(scores[i / 2 * 8 + i % 2 * 2 + j], offsets_[i % 2], 0) * factors_[i % 2];
      };
      probabilities[i] = __byte_perm(__byte_perm(code(0), code(1), 0x73), __byte_perm(code(4), code(5), 0x73), 0x5410);
    }
  }

 private:
  float scales_[2];
  int factors_[2], offsets_[2];
};

// The sum of a row's tiles, each times 2^(its largest score - base).
struct Total {
  float outputs[kValueSize / 2] = {}, sums[2] = {}, bases[2] = {-INFINITY, -INFINITY};
  float weights[2] = {}, factors[2] = {};

  __device__ void moveBases(const float (&tops)[2]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float base = fmaxf(bases[half], tops[half]), correction = ptx::exp2Approximate(bases[half] - base);
      bases[half] = base, sums[half] *= correction;
#pragma unroll
      for (int i = 0; i < kValueSize / 4; ++i) outputs[i / 2 * 4 + 2 * half + i % 2] *= correction;
    }
  }

  // Sets the weights of the next product.
  __device__ void weigh(const float (&tops)[2], float valueScale) {
    // FP32 has room for weights far above 1, so the bases seldom move.
    constexpr float kSlack = 24;
    if (uniform(tops[0] > bases[0] + kSlack || tops[1] > bases[1] + kSlack)) moveBases(tops);
    for (int half = 0; half < 2; ++half)
      weights[half] = ptx::exp2Approximate(tops[half] - bases[half]), factors[half] = weights[half] * valueScale;
  }

  __device__ void add(const Product& product) {
#pragma unroll
    for (int i = 0; i < kValueSize / 2; ++i) outputs[i] = fmaf(product[i], factors[i / 2 % 2], outputs[i]);
    for (int half = 0; half < 2; ++half)
      sums[half] = fmaf(product[kValueSize / 2 + 2 * half], weights[half], sums[half]);
  }
};

}  // namespace warpfuse::joint
