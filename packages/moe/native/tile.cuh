// A pair is one choice of one token, and has the number `token * topK + choice`.
#pragma once
#include <warpfuse/view.cuh>

namespace warpfuse::moe {

// Some pairs that chose one expert: `count` entries of the sorted pairs, from `first` on. A spare tile has none.
struct alignas(16) Tile {
  int32_t expert, first, count;
};

// 16 bytes: eight BF16 values, or more codes.
using Words = Vector<uint32_t, 4>;

}  // namespace warpfuse::moe
