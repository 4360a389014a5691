// The running softmax of a thread's two rows. Of each four registers of an accumulator, the first two belong to the
// upper row and the others to the row 8 below; four neighbouring lanes share a row.
#pragma once
#include <warpfuse/dtype.cuh>
#include <warpfuse/e4m3.cuh>
#include <warpfuse/ptx/math.cuh>
#include <warpfuse/warp.cuh>

namespace warpfuse {

constexpr float kLog2E = 1.442695041f, kLn2 = 0.6931471806f;

// A weight is 2^(score * scale - base), where the base follows the row's largest score.
template <class T>
struct Softmax {
  static constexpr bool kIsFp8 = sizeof(T) == 1;
  // Weights may grow by 2^kSlack before the base moves, so that it seldom does. FP8 weights are lifted by 2^8, so that
  // small ones survive, and can then grow only as far as E4M3's largest value, 448.
  static constexpr float kLift = kIsFp8 ? 8 : 0, kSlack = kIsFp8 ? 0.8f : 6;

  float base[2] = {-INFINITY, -INFINITY};
  float sum[2] = {};  // The thread's part, of weights before they are rounded.
  float correction[2];

  // Turns scores into weights. What was accumulated before must then be multiplied by `correction`.
  template <int Count>
  __device__ void update(float (&scores)[Count], float scale) {
    moveBases(scores, scale);
    weigh(scores, scale);
  }

  // The second half of `update`, which has no branch.
  template <int Count>
  __device__ void weigh(float (&scores)[Count], float scale) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      auto score = [&](int i) -> float& { return scores[i / 2 * 4 + 2 * half + i % 2]; };
      const float offset = base[half] == -INFINITY ? 0.0f : -base[half];
      float sums[2] = {sum[half] * correction[half], 0};
#pragma unroll
      for (int i = 0; i < Count / 2; ++i) {
        score(i) = ptx::exp2Approximate(fmaf(score(i), scale, offset));
        sums[i % 2] += score(i);
      }
      sum[half] = sums[0] + sums[1];
    }
  }

  template <int Count>
  __device__ void rescale(float (&outputs)[Count]) const {
    if (!__any_sync(~0u, correction[0] != 1.0f || correction[1] != 1.0f)) return;
#pragma unroll
    for (int i = 0; i < Count; ++i) outputs[i] *= correction[i / 2 % 2];
  }

  // As the register operand of the next product. For FP8 this reorders each 16 keys; V must match it.
  template <int Count>
  static __device__ void round(uint32_t (&weights)[Count * sizeof(T) / 4], const float (&w)[Count]) {
#pragma unroll
    for (int i = 0; i < Count * sizeof(T) / 4; ++i) {
      if constexpr (kIsFp8) {
        const int at = i / 2 * 8 + i % 2 * 2;
        weights[i] = packE4m3({w[at], w[at + 1], w[at + 4], w[at + 5]});
      } else {
        weights[i] = packPair<T>(w[2 * i], w[2 * i + 1]);
      }
    }
  }

  // Positive floats order as their bits do, and Hopper takes the largest of three integers in one instruction. That
  // bound usually shows that no base moves, and then no lane needs another's scores.
  template <int Count>
  __device__ void moveBases(const float (&scores)[Count], float scale) {
    int bounds[4] = {};
#pragma unroll
    for (int i = 0; i < Count / 2; ++i)
      bounds[i % 4] = __vimax3_s32(bounds[i % 4], __float_as_int(scores[2 * i]), __float_as_int(scores[2 * i + 1]));
    int bits[] = {max(bounds[0], bounds[2]), max(bounds[1], bounds[3])};
    float most[] = {__int_as_float(bits[0]), __int_as_float(bits[1])};
    auto wanted = [&](int half) { return fmaf(most[half], scale, -kLift); };
    auto moves = [&](int half) { return wanted(half) > base[half] + kSlack; };
    correction[0] = correction[1] = 1;
    if (!uniform(moves(0) || moves(1))) return;

    for (int half = 0; half < 2; ++half) most[half] = __int_as_float(warpMax<4>(bits[half]));
    if (uniform(!(most[0] > 0 && most[1] > 0))) {
      most[0] = most[1] = -INFINITY;
#pragma unroll
      for (int i = 0; i < Count; ++i) most[i / 2 % 2] = fmaxf(most[i / 2 % 2], scores[i]);
      for (float& it : most) it = warpMax<4>(it);
    }
    for (int half = 0; half < 2; ++half) {
      correction[half] = moves(half) ? ptx::exp2Approximate(base[half] - wanted(half)) : 1.0f;
      base[half] = moves(half) ? wanted(half) : base[half];
    }
  }
};

}  // namespace warpfuse
