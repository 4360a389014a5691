// Where a matrix's scales lie. A line is a row of the matrix as it is stored, and a block is 32 values of one line.
#pragma once
#include <warpfuse/view.cuh>

namespace warpfuse {

struct Scales {
  uint8_t* data;
  bool isSwizzled;
  int64_t lines, blocks;  // With the padding, if swizzled.
  int64_t lineStride;     // If linear.
  WARPFUSE_FIELDS(data, isSwizzled, lines, blocks, lineStride)

  // Swizzled scales come in 512-byte tiles of 128 lines by 4 blocks.
  __device__ uint8_t* at(uint64_t line, uint64_t block) const {
    if (!isSwizzled) return data + line * lineStride + block;
    return data + 128 * (line / 128 * blocks + block / 4 * 4) + 16 * (line % 32) + 4 * (line % 128 / 32) + block % 4;
  }
};

}  // namespace warpfuse
