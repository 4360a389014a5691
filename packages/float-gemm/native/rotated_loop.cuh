// `PromotionLoop` for 256 columns with block scales, which are promoted half at a time. A warpgroup's chain of products
// and promotions bounds this tile, so the loop is rotated: the next step is acquired, and its scales are read, while
// the right half is multiplied. Only a promotion is then left between a wait and the next product.
#pragma once
#include <warpfuse/gemm/main_loops.cuh>

namespace warpfuse {

struct RotatedLoop {
  using Element = e4m3;
  using Sums = float[128];
  static constexpr int kRowBytes = kStepBytes;
  static constexpr bool kHasBlockScales = true;

  template <class Feed>
  __device__ void start(Sums& sums, Feed& feed, int steps) {
    operands_ = feed.acquire();
    multiply(kLeft);
    factors_ = feed.readScaleFactors();
#pragma unroll
    for (float& sum : sums) sum = 0;
#pragma unroll 1
    for (int step = 1; step < steps; ++step) {
      turnRight(sums);
      const float2 scales = factors_.times(factors_.blocks.y);
      operands_ = feed.acquire();
      factors_ = feed.readScaleFactors();
      ptx::waitForProducts<0>();
      feed.release();
      promote(sums, kRight, scales);
      multiply(kLeft);
    }
    turnRight(sums);
  }

  template <class Feed>
  __device__ void finish(Sums& sums, Feed& feed) {
    const float2 scales = factors_.times(factors_.blocks.y);
    ptx::waitForProducts<0>();
    feed.release();
    promote(sums, kRight, scales);
  }

 private:
  static constexpr int kLeft = 0;
  static constexpr int kRight = 128;

  __device__ void multiply(int first) {
    multiplyStep<e4m3>(part_, operands_.a, operands_.weights + first * kStepBytes, false);
  }

  __device__ void turnRight(Sums& sums) {
    const float2 scales = factors_.times(factors_.blocks.x);
    ptx::waitForProducts<0>();
    promote(sums, kLeft, scales);
    multiply(kRight);
  }

  // Row by row, so that a scale stays in the operand cache. Unpinned, the sums sink below the next product, and spill.
  __device__ void promote(Sums& sums, int first, float2 scales) {
    ptx::pin(part_);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
#pragma unroll
      for (int i = 0; i < 64; ++i) {
        float& sum = sums[first / 2 + i];
        if (i % 4 / 2 == row) sum = fmaf(part_[i], row == 0 ? scales.x : scales.y, sum);
      }
    }
    ptx::pin(sums);
  }

  float part_[64];
  ScaleFactors factors_;
  Operands operands_;
};

}  // namespace warpfuse
