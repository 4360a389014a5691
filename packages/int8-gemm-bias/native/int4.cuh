// Tensor cores have no INT4, so nibbles are widened in registers. In the high half of a byte a nibble keeps its sign
// and is 16 times its value, which is taken out of the sum again.
#pragma once
#include <warpfuse/gemm/portable_format.cuh>

namespace warpfuse {

struct Int4Format : portable::Format<int8_t> {
  static constexpr int kParts = 2;
  static constexpr uint32_t kHighNibbles = 0xf0f0f0f0;

  // The even nibbles, then the odd ones.
  static __device__ uint2 widen(uint32_t nibbles) { return {nibbles << 4 & kHighNibbles, nibbles & kHighNibbles}; }

  // Eight activations in that order.
  static __device__ uint2 arrange(uint2 codes) {
    return {__byte_perm(codes.x, codes.y, 0x6420), __byte_perm(codes.x, codes.y, 0x7531)};
  }

  // The nibbles of a word's low half, in their own order.
  static __device__ uint32_t widenFour(uint32_t nibbles) {
    return __byte_perm(nibbles << 4, nibbles, 0x5140) & kHighNibbles;
  }

  static __device__ int32_t finish(int32_t total) { return total >> 4; }
};

}  // namespace warpfuse
