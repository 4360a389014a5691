#pragma once
#include <cstdint>

namespace warpfuse {

// A place in a ring. Its two parts are kept apart, because dividing a count would delay every step's first product.
struct Cursor {
  uint32_t stage = 0;
  uint32_t parity = 0;

  __device__ void advance(uint32_t stages) {
    if (++stage == stages) stage = 0, parity ^= 1;
  }

  // For one of `count` readers that take the stages in turn. `stages` is a multiple of `count`.
  __device__ void advance(uint32_t stages, uint32_t count) {
    if ((stage += count) >= stages) stage -= stages, parity ^= 1;
  }
};

}  // namespace warpfuse
