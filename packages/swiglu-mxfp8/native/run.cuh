// One thread's share of a block of 32 values, and its quantisation.
#pragma once
#include <warpfuse/e4m3.cuh>
#include <warpfuse/view.cuh>
#include <warpfuse/warp.cuh>

namespace warpfuse {

// Values as 16-bit halves, two to a register, which is how ldmatrix transposes them.
// BF16 is one half; FP32 is its high half, then its low half.
template <int Count, int Halves>
struct Run {
  Vector<uint32_t, Count / 2> halves[Halves];

  __device__ float2 pair(int i) const {
    if constexpr (Halves == 1) {
      return unpackPair<bfloat16>(halves[0][i]);
    } else {
      uint32_t high = halves[0][i], low = halves[1][i];
      return {__uint_as_float(__byte_perm(low, high, 0x5410)), __uint_as_float(__byte_perm(low, high, 0x7632))};
    }
  }

  __device__ void setPair(int i, float2 values) {
    static_assert(Halves == 2);
    halves[0][i] = __byte_perm(__float_as_uint(values.x), __float_as_uint(values.y), 0x7632);
    halves[1][i] = __byte_perm(__float_as_uint(values.x), __float_as_uint(values.y), 0x5410);
  }

  // The BF16 bits of the largest magnitude. Low halves set the last bit, which is all that the scale needs of them.
  __device__ uint32_t largest() const {
    __nv_bfloat162 most{};
#pragma unroll
    for (int i = 0; i < Count / 2; ++i) {
      uint32_t high = halves[0][i] | (Halves == 2 ? __vsetne2(halves[Halves - 1][i], 0) : 0);
      most = __hmax2_nan(most, __habs2(reinterpret_cast<__nv_bfloat162&>(high)));
    }
    return __bfloat16_as_ushort(__hmax_nan(most.x, most.y));
  }
};

template <int Count>
struct Quantized {
  Vector<uint32_t, Count / 4> codes;
  uint32_t scale;
};

// The lanes that hold one block are neighbours, and all of the warp must call this.
template <int Count, int Halves>
__device__ Quantized<Count> quantize(const Run<Count, Halves>& run, bool roundsUp) {
  uint32_t largest = warpMax<32 / Count>(run.largest());

  // E4M3 reaches 1.75 * 2^8. Adding 0x1f carries into the exponent exactly when the fraction is above 1.75.
  bool isFinite = largest < 0x7f80;
  Quantized<Count> result;
  result.scale = isFinite ? max(int((largest + (roundsUp ? 0x1f : 0)) >> 7) - 8, 0) : 255;
  float factor = isFinite ? __uint_as_float((254 - result.scale) << 23) : NAN;
#pragma unroll
  for (int i = 0; i < Count / 4; ++i) {
    float2 first = run.pair(2 * i), second = run.pair(2 * i + 1);
    result.codes[i] = packE4m3({first.x * factor, first.y * factor, second.x * factor, second.y * factor});
  }
  return result;
}

}  // namespace warpfuse
