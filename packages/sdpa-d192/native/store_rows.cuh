// The rows' way out of an attention kernel.
#pragma once
#include <warpfuse/attention/softmax.cuh>
#include <warpfuse/ptx/matrix.cuh>

#include "problem.cuh"

namespace warpfuse {

using Outputs = float[kValueSize / 2];

// Writes the row's lse, and gives the factor that normalises its output: 0 for a row that is padding or saw no key.
__device__ inline float finishRow(const Problem& p, const Work& work, int row, float base, float sum) {
  const float sink = p.sinks.data && work.split == 0 ? *p.sinks.at(work.head) * kLog2E : -INFINITY;
  const float top = fmaxf(base, sink), ofKeys = ptx::exp2Approximate(base - top);
  const float rowSum = warpSum<4>(sum), total = fmaf(rowSum, ofKeys, ptx::exp2Approximate(sink - top));
  const bool isLive = row < work.liveRows && (top != -INFINITY || isnan(rowSum));
  if (row < work.rows && threadIdx.x % 4 == 0) {
    *p.lse.at(work.split * p.batch + work.batch, work.head, work.firstRow + row) =
        isLive ? (top + __log2f(total)) * kLn2 : -INFINITY;
  }
  return isLive ? __fdividef(ofKeys, total) * (p.vScale ? *p.vScale : 1.0f) : 0.0f;
}

// A warp stores its 16 rows, from row `top` of the tile. They pass through 2 KiB of its own, to leave in whole lines.
template <class T>
__device__ void storeRows(const Problem& p, const Work& work, int top, const Softmax<T>& softmax, Outputs& outputs,
                          uint8_t* staging) {
  using Out = std::conditional_t<sizeof(T) == 1, bfloat16, T>;
  const int lane = threadIdx.x % 32;
  auto rowAt = [&](int row) { return p.out.at(work.split * p.batch + work.batch, work.firstRow + row, work.head); };
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float factor = finishRow(p, work, top + lane / 4 + 8 * half, softmax.base[half], softmax.sum[half]);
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
