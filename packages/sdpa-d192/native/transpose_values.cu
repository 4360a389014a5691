// Writes each sequence's values as transposed tiles, with zeros beyond its end. Done once here, it costs the attention
// kernel nothing for each row tile.
#include <warpfuse/ptx/grid.cuh>

#include "value_tile.cuh"

namespace warpfuse {
namespace {

struct Params {
  View<const uint8_t, 4> v;  // [batch, rows, heads, 128]
  View<uint8_t, 4> tiles;    // [batch, 128 * tiles, heads, 128]; a tile is contiguous.
  Sequences keys;
  uint32_t heads, tileCount;
  WARPFUSE_FIELDS(v, tiles, keys, heads, tileCount)
};

__global__ void __launch_bounds__(kValueTileThreads) transposeValues(const __grid_constant__ Params p) {
  const int head = blockIdx.x % p.heads, tile = blockIdx.x / p.heads % p.tileCount,
            batch = blockIdx.x / (p.heads * p.tileCount);
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  ptx::enterGrid();
  const int stretch = p.keys.stretchOfTile(tile);
  const Span span = p.keys.spanOf(batch, stretch);
  const int top = (tile - p.keys.firstTileOf(span, stretch)) * kTileRows;
  if (top >= span.length) return;

  uint32_t words[16];
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const int key = top + 16 * warp + i;
    words[i] =
        key < span.length ? __ldcs(reinterpret_cast<const uint32_t*>(p.v.at(batch, span.first + key, head)) + lane) : 0;
  }
  storeValueTile(words, p.tiles.at(batch, int64_t(tile) * kValueSize, head));
}

WARPFUSE_KERNELS() { addKernel("transpose-values", transposeValues, {kValueTileThreads}); }

}  // namespace
}  // namespace warpfuse
