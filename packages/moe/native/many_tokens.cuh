// The grouped GEMM: tiles of 64 pairs by 256 weight rows, which the warps share out. Chunks go through a ring in shared
// memory, and the pairs' rows are gathered by the copies that fill it.
#pragma once
#include <warpfuse/ptx/grid.cuh>

#include "warp_product.cuh"

namespace warpfuse::moe {

// As in planExperts.ts.
constexpr int kTileHeight = 64;
constexpr int kTileWeightRows = 256;

template <class Format>
struct Grouped {
  // A lane's weight rows in each half. Widening takes registers, which leaves room for half as many sums.
  static constexpr int kRows = Format::kParts == 1 ? 4 : 2;
  static constexpr int kWarps = kTileWeightRows / (16 * kRows);
  static constexpr int kThreads = 32 * kWarps;
  static constexpr int kStages = Format::kParts <= 2 ? 4 : 3;  // Within 99 KiB.

  // A warp's loads from either member are 512 consecutive bytes, so they meet no bank conflict.
  struct Stage {
    Words codes[2][kRows][kThreads];                        // Each thread copies the codes that it will multiply.
    Words activations[Format::kParts][kTileHeight + 1][4];  // The spare row puts the parts of one copy in other banks.
  };
};

template <class Format>
__global__ void __launch_bounds__(Grouped<Format>::kThreads, 1)
    manyTokens(const __grid_constant__ ProductParams<Format> p) {
  using Config = Grouped<Format>;
  using Product = WarpProduct<Format, Config::kRows, kTileHeight / 8>;
  constexpr int kRows = Config::kRows;
  constexpr int kStages = Config::kStages;
  constexpr int kParts = Format::kParts;
  constexpr int kPieces = 4 * kParts;  // Of 16 bytes, in one pair's activations for a chunk.
  constexpr int kPassRows = Config::kThreads / kPieces;
  __shared__ int members[kTileHeight];
  __shared__ const char* inputRows[kTileHeight];
  extern __shared__ uint4 memory[];
  auto* stages = reinterpret_cast<typename Config::Stage*>(memory);
  ptx::enterGrid();
  const Tile tile = p.tiling.find(blockIdx.x / p.blocksPerTile, members);
  if (tile.count == 0) return;
  if (threadIdx.x < kTileHeight) inputRows[threadIdx.x] = p.inputRow(tile, members, threadIdx.x);
  __syncthreads();

  const int lane = threadIdx.x % 32;
  const int piece = threadIdx.x % kPieces;
  Product product(p, tile.expert, blockIdx.x % p.blocksPerTile * Config::kWarps + threadIdx.x / 32);

  // What lies past the rows' end is not read, and becomes zeros.
  auto copyChunk = [&](int chunk) {
    auto& stage = stages[chunk % kStages];
    const int offset = Product::offsetIn(chunk);
#pragma unroll
    for (int i = 0; i < 2 * kRows; ++i) {
      const char* codes = product.weightRow(i / kRows, i % kRows) + offset;
      ptx::copyOrClearAsync(&stage.codes[i / kRows][i % kRows][threadIdx.x], codes, offset < p.rowBytes);
    }
    const int inputOffset = 16 * (chunk * kPieces + piece);
#pragma unroll
    for (int top = 0; top < kTileHeight; top += kPassRows) {
      const int place = top + threadIdx.x / kPieces;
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
    product.loadFactors(factors, chunk);
    ptx::waitForCopies<kStages - 2>();
    __syncthreads();  // This chunk has landed, and every warp has left the stage of the one before it.
    startChunk(chunk + kStages - 1);

    const auto& stage = stages[chunk % kStages];
    typename Product::Codes codes;
#pragma unroll
    for (int i = 0; i < 2 * kRows; ++i) codes[i / kRows][i % kRows] = stage.codes[i / kRows][i % kRows][threadIdx.x];
    product.accumulate(codes, factors,
                       [&](int group, int part) { return stage.activations[part][8 * group + lane / 4][lane % 4]; });
  }
  product.store(tile, members);
}

}  // namespace warpfuse::moe
