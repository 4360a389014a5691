// How a warpgroup sums its 64 rows of a tile, one step of 128 bytes' depth at a time. A loop gets its steps from a
// feed: `acquire` waits for the next, and `release` frees the oldest. `start` may leave its last products under way,
// and `finish` waits for them.
#pragma once
#include <numeric>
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

// A step's scales for a lane's upper and lower row, and for a tile's two blocks of weights.
struct ScaleFactors {
  float2 rows, blocks;

  __device__ float2 times(float block) const { return {rows.x * block, rows.y * block}; }
};

// Starts the products of a step's bytes `From` to `To`, as one group.
template <class T, int From, int To, class Sums>
__device__ void multiplyPart(Sums& sums, ptx::SharedMatrix a, ptx::SharedMatrix b, bool adds) {
  ptx::beginProducts();
#pragma unroll
  for (int k = From; k < To; k += 32) ptx::multiplyAsync<T>(sums, a + k, b + k, adds || k > From);
  ptx::commitProducts();
}

template <class T, class Sums>
__device__ void multiplyStep(Sums& sums, ptx::SharedMatrix a, ptx::SharedMatrix b, bool adds) {
  multiplyPart<T, 0, kStepBytes>(sums, a, b, adds);
}

// INT8, BF16 and FP16, whose accumulators lose nothing.
template <class T, int Columns>
struct PlainLoop {
  using Element = T;
  using Sums = SumOf<T>[Columns / 2];
  static constexpr int kRowBytes = kStepBytes;
  static constexpr bool kHasBlockScales = false;

  // A step is released as soon as the next one's first product keeps the tensor cores busy.
  template <class Feed>
  static __device__ void start(Sums& sums, Feed& feed, int steps) {
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const auto [a, weights] = feed.acquire();
      multiplyPart<T, 0, 32>(sums, a, weights, step > 0);
      ptx::waitForProducts<1>();
      if (step > 0) feed.release();
      multiplyPart<T, 32, kStepBytes>(sums, a, weights, true);
    }
  }

  template <class Feed>
  static __device__ void finish(Sums& sums, Feed& feed) {
    ptx::waitForProducts<0>();
    ptx::pin(sums);
    feed.release();
  }
};

// FP8, whose accumulator keeps only about 14 bits, so that a large sum would swallow small terms. It holds partial sums
// of one or two steps, which are then promoted: added up in FP32, where block scales also come in. One warpgroup
// promotes while the other multiplies, so whatever lies between a wait and the next product must be short.
template <int Columns, bool HasBlockScales>
struct PromotionLoop {
  using Element = e4m3;
  using Sums = float[Columns / 2];
  static constexpr int kRowBytes = kStepBytes;
  static constexpr bool kHasBlockScales = HasBlockScales;

  template <class Feed>
  static __device__ void start(Sums& sums, Feed& feed, int steps) {
#pragma unroll
    for (int i = 0; i < Columns / 2; ++i) sums[i] = 0;
    int step = 0;
    if constexpr (!HasBlockScales) {
#pragma unroll 1
      for (; step + 2 <= steps; step += 2) addSteps<2>(sums, feed);
    }
#pragma unroll 1
    for (; step < steps; ++step) addSteps<1>(sums, feed);
  }

  template <class Feed>
  static __device__ void finish(Sums&, Feed&) {}

 private:
  // The widest tile leaves registers for the partial sums of half of it.
  static constexpr int kPartColumns = Columns > 192 ? Columns / 2 : Columns;
  // Columns that always lie in one block of weights.
  static constexpr int kGroupColumns = Columns == 128 ? 64 : std::gcd(Columns, 128);
  using Part = float[kPartColumns / 2];
  using Scales = float2[Columns / kGroupColumns];

  static __device__ void promote(Sums& sums, Part& part, int first, const Scales& scales) {
    ptx::pin(part);
#pragma unroll
    for (int i = 0; i < kPartColumns / 2; ++i) {
      float& sum = sums[first / 2 + i];
      const float2& scale = scales[(first + 2 * i) / kGroupColumns];
      sum = HasBlockScales ? fmaf(part[i], i % 4 < 2 ? scale.x : scale.y, sum) : sum + part[i];
    }
  }

  template <int Steps, class Feed>
  static __device__ void addSteps(Sums& sums, Feed& feed) {
    Operands operands[Steps];
    Scales scales;
#pragma unroll
    for (int first = 0; first < Columns; first += kPartColumns) {
      const bool isLast = first + kPartColumns == Columns;
      Part part;
#pragma unroll
      for (int i = 0; i < Steps; ++i) {
        if (first == 0) operands[i] = feed.acquire();
        multiplyStep<e4m3>(part, operands[i].a, operands[i].weights + first * kStepBytes, i > 0);
      }
      if constexpr (HasBlockScales) {
        if (first == 0) feed.readScales(scales);
      }
      if (isLast && Steps == 2) ptx::waitForProducts<1>(), feed.release();
      ptx::waitForProducts<0>();
      if (isLast) feed.release();
      promote(sums, part, first, scales);
    }
  }
};

}  // namespace warpfuse
