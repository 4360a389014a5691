// The running softmax of a thread's two rows, and the rows' way out. Of each four registers of an accumulator, the
// first two belong to the upper row and the others to the row 8 below; four neighbouring lanes share a row.
#pragma once
#include <warpfuse/e4m3.cuh>
#include <warpfuse/ptx/math.cuh>
#include <warpfuse/ptx/matrix.cuh>
#include <warpfuse/warp.cuh>

#include "problem.cuh"

namespace warpfuse {

using Outputs = float[kValueSize / 2];

// A weight is 2^(score * scale - base), where the base follows the row's largest score.
template <class T>
struct Softmax {
  static constexpr bool kIsFp8 = sizeof(T) == 1;
  // FP8 weights are lifted by 2^8, so that small ones survive, which leaves them no room to grow. 16-bit weights may
  // grow by 2^6 before the base moves, so the output is seldom rescaled.
  static constexpr float kLift = kIsFp8 ? 8 : 0, kSlack = kIsFp8 ? 0 : 6;

  float base[2] = {-INFINITY, -INFINITY};
  float sum[2] = {};  // The thread's part, of weights before they are rounded.
  float correction[2];

  // Turns scores into weights. What was accumulated before must then be multiplied by `correction`.
  template <int Count>
  __device__ void update(float (&scores)[Count], float scale) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      auto score = [&](int i) -> float& { return scores[i / 2 * 4 + 2 * half + i % 2]; };
      float most[2] = {score(0), score(1)};
#pragma unroll
      for (int i = 2; i < Count / 2; ++i) most[i % 2] = fmaxf(most[i % 2], score(i));
      const float wanted = fmaf(warpMax<4>(fmaxf(most[0], most[1])), scale, -kLift);
      const bool moves = wanted > base[half] + kSlack;
      correction[half] = moves ? ptx::exp2Approximate(base[half] - wanted) : 1.0f;
      base[half] = moves ? wanted : base[half];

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

  __device__ void rescale(Outputs& outputs) const {
    if (!__any_sync(~0u, correction[0] != 1.0f || correction[1] != 1.0f)) return;
#pragma unroll
    for (int i = 0; i < kValueSize / 2; ++i) outputs[i] *= correction[i / 2 % 2];
  }

  // As the register operand of the next product. For FP8 this reorders each 16 keys; transpose_values.cu matches it.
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

  // Writes the row's lse, and gives the factor that normalises its output: 0 for a row that is padding or saw no key.
  __device__ float finish(const Problem& p, const Work& work, int row, int half) const {
    constexpr float kLog2E = 1.442695041f, kLn2 = 0.6931471806f;
    const float sink = p.sinks.data && work.split == 0 ? *p.sinks.at(work.head) * kLog2E : -INFINITY;
    const float top = fmaxf(base[half], sink), ofKeys = ptx::exp2Approximate(base[half] - top);
    const float rowSum = warpSum<4>(sum[half]), total = fmaf(rowSum, ofKeys, ptx::exp2Approximate(sink - top));
    const bool isLive = row < work.liveRows && (top != -INFINITY || isnan(rowSum));
    if (row < work.rows && threadIdx.x % 4 == 0) {
      *p.lse.at(work.split * p.batch + work.batch, work.head, work.firstRow + row) =
          isLive ? (top + __log2f(total)) * kLn2 : -INFINITY;
    }
    return isLive ? __fdividef(ofKeys, total) * (p.vScale ? *p.vScale : 1.0f) : 0.0f;
  }
};

// A warp stores its 16 rows, from row `top` of the tile. They pass through 2 KiB of its own, to leave in whole lines.
template <class T>
__device__ void storeRows(const Problem& p, const Work& work, int top, const Softmax<T>& softmax, Outputs& outputs,
                          uint8_t* staging) {
  using Out = std::conditional_t<sizeof(T) == 1, bfloat16, T>;
  const int lane = threadIdx.x % 32;
  auto rowAt = [&](int row) { return p.out.at(work.split * p.batch + work.batch, work.firstRow + row, work.head); };
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float factor = softmax.finish(p, work, top + lane / 4 + 8 * half, half);
#pragma unroll
    for (int i = 0; i < kValueSize / 4; ++i) {
      float& output = outputs[i / 2 * 4 + 2 * half + i % 2];
      output = factor == 0.0f ? 0.0f : output * factor;
    }
  }

  if (p.splits > 1) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (top + lane / 4 + 8 * half >= work.rows) continue;
      auto* pairs = reinterpret_cast<float2*>(rowAt(top + lane / 4 + 8 * half)) + lane % 4;
#pragma unroll
      for (int i = 0; i < kValueSize / 8; ++i)
        pairs[4 * i] = {outputs[4 * i + 2 * half], outputs[4 * i + 2 * half + 1]};
    }
    return;
  }
  uint16_t* first = rowAt(top + lane / 8) + lane % 8 * 8;
#pragma unroll
  for (int panel = 0; panel < 2; ++panel) {
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const uint32_t pair = packPair<Out>(outputs[32 * panel + 2 * i], outputs[32 * panel + 2 * i + 1]);
      reinterpret_cast<uint32_t*>(staging + swizzled(lane / 4 + i % 2 * 8, i / 2))[lane % 4] = pair;
    }
    __syncwarp();
#pragma unroll
    for (int row = 0; row < 16; row += 4) {
      const uint4 piece = *reinterpret_cast<const uint4*>(staging + swizzled(row + lane / 8, lane % 8));
      if (top + row + lane / 8 < work.rows)
        __stcs(reinterpret_cast<uint4*>(first + row * p.out.strides[1] + 64 * panel), piece);
    }
    __syncwarp();
  }
}

}  // namespace warpfuse
