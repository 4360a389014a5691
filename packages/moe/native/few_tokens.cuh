// Tiles of 8 or 16 pairs, at the speed of reading the chosen experts. A block takes only 32 weight rows, so that one
// token makes hundreds of blocks, and its warps share out the depth. Weights go from global memory straight into
// registers.
#pragma once
#include <warpfuse/ptx/grid.cuh>

#include "warp_product.cuh"

namespace warpfuse::moe {

// As in planExperts.ts.
constexpr int kMostFewWarps = 4;
constexpr int kChunksInFlight = 2;

template <class Format, int Groups>
struct LoadedChunk {
  using Product = WarpProduct<Format, 2, Groups>;

  typename Product::Codes codes = {};
  typename Product::Factors factors;
  Words activations[Groups][Format::kParts] = {};

  __device__ void load(const Product& product, const char* const (&inputRows)[Groups], int chunk, int rowBytes) {
    product.loadFactors(factors, chunk);
    const int offset = Product::offsetIn(chunk);
    if (offset >= rowBytes) return;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint4 words = __ldcs(reinterpret_cast<const uint4*>(product.weightRow(i / 2, i % 2) + offset));
      codes[i / 2][i % 2] = {words.x, words.y, words.z, words.w};
    }
#pragma unroll
    for (int i = 0; i < Groups * Format::kParts; ++i) {
      const auto* parts = reinterpret_cast<const Words*>(inputRows[i / Format::kParts] + offset * Format::kParts);
      activations[i / Format::kParts][i % Format::kParts] = parts[i % Format::kParts];
    }
  }
};

// Several blocks share an SM, so that all those of one token run at once. Blackwell needs more registers.
template <class Format, int Groups>
__global__ void __launch_bounds__(32 * kMostFewWarps, Groups == 1 && !kIsBlackwellBuild ? 4 : 3)
    fewTokens(const __grid_constant__ ProductParams<Format> p) {
  using Chunk = LoadedChunk<Format, Groups>;
  __shared__ float4 partials[kMostFewWarps][2 * Groups][32];
  __shared__ int members[8 * Groups];
  ptx::enterGrid();
  const Tile tile = p.tiling.find(blockIdx.x / p.blocksPerTile, members);
  if (tile.count == 0) return;
  const int warps = blockDim.x / 32;
  const int warp = threadIdx.x / 32;
  const int lane = threadIdx.x % 32;

  typename Chunk::Product product(p, tile.expert, blockIdx.x % p.blocksPerTile);
  const char* inputRows[Groups];
#pragma unroll
  for (int group = 0; group < Groups; ++group) inputRows[group] = p.inputRow(tile, members, 8 * group + lane / 4);

#pragma unroll 1
  for (int first = warp * kChunksInFlight; first * kChunkBytes < p.rowBytes; first += warps * kChunksInFlight) {
    Chunk chunks[kChunksInFlight];
#pragma unroll
    for (int i = 0; i < kChunksInFlight; ++i) chunks[i].load(product, inputRows, first + i, p.rowBytes);
    __syncwarp();  // Keeps every load ahead of the first product.
#pragma unroll
    for (const Chunk& chunk : chunks)
      product.accumulate(chunk.codes, chunk.factors,
                         [&](int group, int part) { return chunk.activations[group][part]; });
  }

  // The first warp adds the others' sums to its own, in their order.
#pragma unroll
  for (int i = 0; i < 2 * Groups; ++i) {
    const auto& sums = product.sums[i / Groups][0][i % Groups];
    partials[warp][i][lane] = {sums[0], sums[1], sums[2], sums[3]};
  }
  __syncthreads();
  if (warp > 0) return;
  for (int other = 1; other < warps; ++other) {
#pragma unroll
    for (int i = 0; i < 2 * Groups; ++i) {
      auto& sums = product.sums[i / Groups][0][i % Groups];
      const float4 partial = partials[other][i][lane];
      sums[0] += partial.x;
      sums[1] += partial.y;
      sums[2] += partial.z;
      sums[3] += partial.w;
    }
  }
  product.store(tile, members);
}

}  // namespace warpfuse::moe
