// The packed order. A chunk is 32 codes of a weight row, in 16 bytes. Its word t holds four pairs: pair i is codes
// 8 i + 2 t and the next, in nibble i of each half. So one shift and one mask give a pair as a tensor core takes it,
// and word t is all that lane t of a quad needs for two products of depth 16.
#pragma once
#include <warpfuse/view.cuh>

namespace warpfuse::w4 {

constexpr int kChunk = 32;

using Chunk = Vector<uint32_t, 4>;

// The nibble that holds a row's code.
__host__ __device__ constexpr int packedPlaceOf(int index) {
  return (index & ~31) + 4 * (index & 7) + (index >> 3 & 3);
}

}  // namespace warpfuse::w4
