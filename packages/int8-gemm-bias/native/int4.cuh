// Tensor cores have no INT4, so nibbles are widened in registers. In the high half of a byte a nibble keeps its sign
// and is 16 times its value, which is taken out of the sum again.
#pragma once
#include <cstdint>

namespace warpfuse::int4s {

constexpr uint32_t kHighNibbles = 0xf0f0f0f0;

// The even nibbles, then the odd ones.
__device__ inline uint2 widenEight(uint32_t nibbles) { return {nibbles << 4 & kHighNibbles, nibbles & kHighNibbles}; }

// Eight activations in that order.
__device__ inline uint2 arrange(uint2 codes) {
  return {__byte_perm(codes.x, codes.y, 0x6420), __byte_perm(codes.x, codes.y, 0x7531)};
}

// The nibbles of a word's low half, in their order.
__device__ inline uint32_t widenFour(uint32_t nibbles) {
  return __byte_perm(nibbles << 4, nibbles, 0x5140) & kHighNibbles;
}

__device__ inline int32_t finish(int32_t total) { return total >> 4; }

}  // namespace warpfuse::int4s
