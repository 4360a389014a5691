// The grouped GEMM: tiles of 64 pairs by 256 weight rows, 64 for each warp. Chunks go through a ring in shared memory,
// and the pairs' rows are gathered by the copies that fill it.
#pragma once
#include <warpfuse/ptx/grid.cuh>

#include "warp_product.cuh"

namespace warpfuse::moe {

// As in planExperts.ts.
constexpr int kTileHeight = 64;
constexpr int kTileThreads = 128;

// A warp's loads from either member are 512 consecutive bytes, so they meet no bank conflict.
template <class Format>
struct Stage {
  Words codes[2][4][kTileThreads];                        // Each thread copies the codes that it will multiply.
  Words activations[Format::kParts][kTileHeight + 1][4];  // The spare row puts the parts of one copy in other banks.
};

// As many as fit 99 KiB, up to four.
template <class Format>
constexpr int kRingStages = Format::kParts <= 2 ? 4 : 3;

template <class Format>
__global__ void __launch_bounds__(kTileThreads, 2) manyTokens(const __grid_constant__ ProductParams<Format> p) {
  using Product = WarpProduct<Format, 4, kTileHeight / 8>;
  constexpr int kStages = kRingStages<Format>;
  constexpr int kParts = Format::kParts;
  constexpr int kPieces = 4 * kParts;  // Of 16 bytes, in one pair's activations for a chunk.
  constexpr int kPassRows = kTileThreads / kPieces;
  constexpr int kPasses = kTileHeight / kPassRows;
  // Registers have no room for the addresses that follow from these, so each turn reads them again.
  __shared__ const char* inputRows[kTileHeight];
  __shared__ int strips[kTileThreads / 32];
  extern __shared__ uint4 memory[];
  auto* stages = reinterpret_cast<Stage<Format>*>(memory);
  __shared__ int members[kTileHeight];
  ptx::enterGrid();
  const Tile tile = p.tiling.find(blockIdx.x / p.blocksPerTile, members);
  if (tile.count == 0) return;
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const int strip = blockIdx.x % p.blocksPerTile * (kTileThreads / 32) + warp;
  if (lane == 0) strips[warp] = strip;

  Product product(p, tile.expert, strip);
  const int piece = threadIdx.x % kPieces;
  const int firstPlace = threadIdx.x / kPieces;
  if (threadIdx.x < kTileHeight) inputRows[threadIdx.x] = p.inputRow(tile, members, threadIdx.x);
  __syncthreads();

  // What lies past the rows' end is not read, and becomes zeros.
  auto copyChunk = [&](int chunk) {
    Stage<Format>& stage = stages[chunk % kStages];
    const int offset = Product::offsetIn(chunk);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const char* codes = product.weightRow(i / 4, i % 4) + offset;
      ptx::copyOrClearAsync(&stage.codes[i / 4][i % 4][threadIdx.x], codes, offset < p.rowBytes);
    }
    const int inputOffset = 16 * (chunk * kPieces + piece);
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int place = pass * kPassRows + firstPlace;
      ptx::copyOrClearAsync(&stage.activations[piece % kParts][place][piece / kParts], inputRows[place] + inputOffset,
                            inputOffset < p.rowBytes * kParts);
    }
  };
  const int chunks = (p.rowBytes + kChunkBytes - 1) / kChunkBytes;
  // Every turn commits a group of copies, empty or not, so that a chunk's number is its group's.
  auto startChunk = [&](int chunk) {
    if (chunk < chunks) copyChunk(chunk);
    ptx::commitCopies();
  };

#pragma unroll 1
  for (int chunk = 0; chunk < kStages - 1; ++chunk) startChunk(chunk);
#pragma unroll 1
  for (int chunk = 0; chunk < chunks; ++chunk) {
    typename Product::Factors factors;
    Product(p, tile.expert, Format::kHasFactorForEachRow ? strips[warp] : strip).loadFactors(factors, chunk);
    ptx::waitForCopies<kStages - 2>();
    __syncthreads();  // This chunk has landed, and every warp has left the stage of the one before it.
    startChunk(chunk + kStages - 1);

    const Stage<Format>& stage = stages[chunk % kStages];
    typename Product::Codes codes;
#pragma unroll
    for (int i = 0; i < 8; ++i) codes[i / 4][i % 4] = stage.codes[i / 4][i % 4][threadIdx.x];
    product.accumulate(codes, factors,
                       [&](int group, int part) { return stage.activations[part][8 * group + lane / 4][lane % 4]; });
  }
  product.store(tile, members);
}

}  // namespace warpfuse::moe
