// A pair is one choice of one token, and has the number `token * topK + choice`.
#pragma once
#include <warpfuse/any_view.cuh>

namespace warpfuse::moe {

// As in limits.ts.
constexpr int kMostExperts = 1024;

// Some pairs that chose one expert: `count` entries of the sorted pairs, from `first` on. A spare tile has none.
struct alignas(16) Tile {
  int32_t expert, first, count;
  int32_t padding = 0;
};

// Where a product's blocks find their tiles. Up to 64 pairs are not worth a launch that sorts them: then `tiles` is
// null, and tile n is the one that starts with pair n, if any does.
struct Tiling {
  const Tile* tiles;
  const int32_t* sortedPairs;
  IndexView<2> ids;
  int32_t pairs, topK, experts;
  WARPFUSE_FIELDS(tiles, sortedPairs, ids, pairs, topK, experts)

  // The whole block calls this, and gets the tile's pairs in `members`, which is shared memory.
  template <int Height>
  __device__ Tile find(int index, int (&members)[Height]) const {
    const Tile tile = tiles ? tiles[index] : startingWith(index, members);
    if (tiles && int(threadIdx.x) < tile.count) members[threadIdx.x] = sortedPairs[tile.first + threadIdx.x];
    __syncthreads();
    return tile;
  }

  // Lane l looks at pairs l and l + 32.
  template <int Height>
  __device__ Tile startingWith(int own, int (&members)[Height]) const {
    const int lane = threadIdx.x % 32;
    auto idOf = [&](int pair) { return ids(min(pair, pairs - 1) / topK, min(pair, pairs - 1) % topK); };
    const int64_t id = idOf(own);
    const int64_t others[] = {idOf(lane), idOf(lane + 32)};
    const uint64_t alike = __ballot_sync(~0u, lane < pairs && others[0] == id) |
                           uint64_t(__ballot_sync(~0u, lane + 32 < pairs && others[1] == id)) << 32;
    auto rankOf = [&](int pair) { return __popcll(alike & ((1ull << pair) - 1)); };
    if (id < 0 || id >= experts || rankOf(own) % Height != 0) return {};
    for (int pair = threadIdx.x; pair < pairs; pair += blockDim.x) {
      const int place = rankOf(pair) - rankOf(own);
      if ((alike >> pair & 1) && place >= 0 && place < Height) members[place] = pair;
    }
    return {int(id), 0, min(__popcll(alike) - rankOf(own), Height)};
  }
};

// 16 bytes: eight BF16 values, or more codes.
using Words = Vector<uint32_t, 4>;

}  // namespace warpfuse::moe
