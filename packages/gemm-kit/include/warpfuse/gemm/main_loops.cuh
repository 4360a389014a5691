// How a warpgroup sums its 64 rows of a tile, one step of 128 bytes' depth at a time. A loop gets its steps from a
// feed: `acquire` waits for the next, and `release` frees the oldest.
#pragma once
#include <warpfuse/ptx/barrier.cuh>
#include <warpfuse/ptx/wgmma.cuh>

namespace warpfuse {

using e4m3 = __nv_fp8_e4m3;

constexpr int kStepBytes = 128;

template <class T>
using SumOf = std::conditional_t<std::is_same_v<T, int8_t>, int32_t, float>;

struct Operands {
  ptx::SharedMatrix a, weights;
};

// Starts the products of one step.
template <class T, class Sums>
__device__ void multiplyStep(Sums& sums, ptx::SharedMatrix a, ptx::SharedMatrix b, bool adds) {
  ptx::beginProducts();
#pragma unroll
  for (int k = 0; k < kStepBytes; k += 32) ptx::multiplyAsync<T>(sums, a + k, b + k, adds || k > 0);
  ptx::commitProducts();
}

// INT8, BF16 and FP16, whose accumulators lose nothing. One step's products run while the next step's are issued.
template <class T, int Columns>
struct PlainLoop {
  using Element = T;
  using Sums = SumOf<T>[Columns / 2];
  static constexpr int kRowBytes = kStepBytes;
  static constexpr bool kHasBlockScales = false;

  template <class Feed>
  static __device__ void run(Sums& sums, Feed& feed, int steps) {
    for (int step = 0; step < steps; ++step) {
      const auto operands = feed.acquire();
      multiplyStep<T>(sums, operands.a, operands.weights, step > 0);
      ptx::waitForProducts<1>();
      if (step > 0) feed.release();
    }
    ptx::waitForProducts<0>();
    ptx::pin(sums);
    feed.release();
  }
};

// FP8, whose accumulator keeps only about 14 bits, so that a large sum would swallow small terms. It holds a part: one
// or two steps of 128 columns. Parts are added up in FP32, where block scales also come in.
template <int Columns, bool HasBlockScales>
struct PromotionLoop {
  using Element = e4m3;
  using Sums = float[Columns / 2];
  static constexpr int kRowBytes = kStepBytes;
  static constexpr bool kHasBlockScales = HasBlockScales;

  template <class Feed>
  static __device__ void run(Sums& sums, Feed& feed, int steps) {
#pragma unroll
    for (float& sum : sums) sum = 0;
    int step = 0;
    if constexpr (Columns == 128) {
#pragma unroll 1
      for (; step + kOverlappedSteps <= steps; step += kOverlappedSteps) addOverlapped(sums, feed, step, steps);
    } else if constexpr (!HasBlockScales) {
#pragma unroll 1
      for (; step + 2 <= steps; step += 2) addSteps<2>(sums, feed, step, steps);
    }
#pragma unroll 1
    for (; step < steps; ++step) addSteps<1>(sums, feed, step, steps);
  }

 private:
  static constexpr int kOverlappedSteps = 8;
  using Part = float[64];
  using Scales = float[4];  // For the upper and the lower row in the tile's first half, then in its second.

  static __device__ void add(Sums& sums, Part& part, int first, const Scales& scales) {
    ptx::pin(part);
#pragma unroll
    for (int i = 0; i < 64; ++i) {
      float& sum = sums[first / 2 + i];
      sum = HasBlockScales ? fmaf(part[i], scales[2 * (first + 2 * i >= Columns / 2) + i % 4 / 2], sum) : sum + part[i];
    }
  }

  // The narrow tile has registers for two parts, so one is added while the next is multiplied. ptxas cannot follow that
  // around a loop, so it goes for a few steps at a time.
  template <class Feed>
  static __device__ void addOverlapped(Sums& sums, Feed& feed, int step, int steps) {
    Part parts[2];
    Scales scales[2];
#pragma unroll
    for (int i = 0; i <= kOverlappedSteps; ++i) {
      if (i < kOverlappedSteps) {
        const auto operands = feed.acquire();
        multiplyStep<e4m3>(parts[i % 2], operands.a, operands.weights, false);
        feed.readScales(scales[i % 2], step + i, steps);
      }
      if (i == 0) continue;
      i < kOverlappedSteps ? ptx::waitForProducts<1>() : ptx::waitForProducts<0>();
      feed.release();
      add(sums, parts[1 - i % 2], 0, scales[1 - i % 2]);
    }
  }

  // With one part, a warpgroup adds while the other multiplies.
  template <int Steps, class Feed>
  static __device__ void addSteps(Sums& sums, Feed& feed, int step, int steps) {
    Operands operands[Steps];
    Scales scales;
#pragma unroll
    for (int first = 0; first < Columns; first += 128) {
      Part part;
#pragma unroll
      for (int i = 0; i < Steps; ++i) {
        if (first == 0) operands[i] = feed.acquire();
        multiplyStep<e4m3>(part, operands[i].a, operands[i].weights + first * kStepBytes, i > 0);
      }
      if (first == 0) feed.readScales(scales, step, steps);
      if (first + 128 == Columns && Steps == 2) ptx::waitForProducts<1>(), feed.release();
      ptx::waitForProducts<0>();
      if (first + 128 == Columns) feed.release();
      add(sums, part, first, scales);
    }
  }
};

}  // namespace warpfuse
