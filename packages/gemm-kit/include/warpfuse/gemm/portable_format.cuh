// The operands of the portable programs, and how mma.sync multiplies them.
#pragma once
#include <warpfuse/e4m3.cuh>
#include <warpfuse/gemm/epilogue.cuh>
#include <warpfuse/ptx/mma.cuh>

namespace warpfuse::portable {

using Fp8 = __nv_fp8_e4m3;

// Both of one type, or 16-bit activations with FP8 weights.
template <class ValueOfA, class ValueOfWeight = ValueOfA>
struct Format {
  using A = ValueOfA;
  using Weight = ValueOfWeight;
  static constexpr bool kIsInteger = std::is_integral_v<A>;
  using Sum = std::conditional_t<kIsInteger, int32_t, float>;

  // Short sums of FP8 codes join the total times their block scales, which are 1 where the scales go by rows.
  static constexpr bool kHasFp8A = std::is_same_v<A, Fp8>;
  static constexpr bool kHasFp8Weights = std::is_same_v<Weight, Fp8>;

  // Codes are widened in registers, unless both operands are FP8 and the tensor cores take that, as from Ada on.
  static constexpr bool kMultipliesFp8 = kHasFp8A && kBuildArchitecture >= 890;
  static constexpr bool kWidensA = kHasFp8A && !kMultipliesFp8;
  static constexpr bool kWidensWeights = kHasFp8Weights && !kMultipliesFp8;
  using Wide = std::conditional_t<kHasFp8A, float16, A>;

  // Bytes of activations for each byte of weights.
  static constexpr int kParts = sizeof(A) / sizeof(Weight);

  static __device__ void multiply(Sum* d, const uint32_t* a, uint32_t b0, uint32_t b1) {
    if constexpr (kIsInteger) {
      ptx::multiply(d, a, b0, b1);
    } else if constexpr (kMultipliesFp8) {
      ptx::multiplyE4m3(d, a, b0, b1);
    } else {
      ptx::multiply<Wide>(d, a, b0, b1);
    }
  }

  static __device__ uint2 widen(uint32_t codes) { return widenE4m3<Wide>(codes); }
  // Eight bytes of activations, in the order in which `widen` leaves the weights that they meet.
  static __device__ uint2 arrange(uint2 words) { return words; }
  static __device__ Sum finish(Sum total) { return total; }
};

// The block scales of one row of activations, and of the two halves of a tile's weight rows.
template <class F>
struct RunScales {
  float row = 1, halves[2] = {1, 1};

  // No tile's half crosses a block's edge, and only with SwiGLU are the two in different blocks.
  __device__ void load(const BlockScales& scales, const Epilogue& epilogue, int ownRow, int firstColumn, int k) {
    if (F::kHasFp8A && scales.a.data) row = *scales.ofRow(epilogue, ownRow, k / 128);
    if (!scales.weights.data) return;
    for (int half = 0; half < 2; ++half) halves[half] = *scales.ofColumn(epilogue, half, firstColumn, k / 128);
  }
};

}  // namespace warpfuse::portable
