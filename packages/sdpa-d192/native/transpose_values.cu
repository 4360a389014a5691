// FP8 wgmma wants V with the keys contiguous. This writes each sequence's values as tiles of 128 columns by 128 keys,
// with zeros beyond its end. Done once here, it costs the attention kernel nothing for each row tile.
#include <warpfuse/ptx/grid.cuh>

#include "sequences.cuh"

namespace warpfuse {
namespace {

constexpr int kThreads = 256;

struct Params {
  View<const uint8_t, 4> v;  // [batch, rows, heads, 128]
  View<uint8_t, 4> tiles;    // [batch, 128 * tiles, heads, 128]; a tile is contiguous.
  Sequences keys;
  uint32_t heads, tileCount;
  WARPFUSE_FIELDS(v, tiles, keys, heads, tileCount)
};

// A thread turns 16 keys of four columns. The keys go in the order in which a lane of the softmax holds their weights.
__global__ void __launch_bounds__(kThreads) transposeValues(const __grid_constant__ Params p) {
  __shared__ uint4 turned[kValueSize][8];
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
#pragma unroll
  for (int column = 0; column < 4; ++column) {
    auto two = [&](int key) { return __byte_perm(words[key], words[key + 1], 0x40 + 0x11 * column); };
    auto four = [&](int key) { return __byte_perm(two(key), two(key + 8), 0x5410); };
    turned[4 * lane + column][warp ^ lane % 8] = {four(0), four(2), four(4), four(6)};
  }
  __syncthreads();
  auto* target = reinterpret_cast<uint4*>(p.tiles.at(batch, int64_t(tile) * kValueSize, head));
#pragma unroll
  for (int i = threadIdx.x; i < kValueSize * 8; i += kThreads) target[i] = turned[i / 8][i % 8 ^ i / 32 % 8];
}

WARPFUSE_KERNELS() { addKernel("transpose-values", transposeValues, {kThreads}); }

}  // namespace
}  // namespace warpfuse
