// What the tiled Hopper GEMM is given: its shape at compile time, and its operands at run time.
#pragma once
#include <warpfuse/gemm/epilogue.cuh>
#include <warpfuse/ptx/tma.cuh>

namespace warpfuse::tiles {

// A block has a consumer warpgroup for each 64 rows, and one producer warpgroup.
template <int Rows, int Columns>
struct TileShape {
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static constexpr int kHalf = Columns / 2;
  static constexpr int kConsumerWarps = Rows / 16;
  static constexpr int kThreads = 32 * kConsumerWarps + 128;
};

// `BlockScales` as TMA fetches them: for four steps at a time, since a box has at least 16 bytes in a row.
struct ScaleMaps {
  static constexpr int kSteps = 4;

  CUtensorMap a;
  CUtensorMap weights;
  int32_t upBlocks;
  WARPFUSE_FIELDS(a, weights, upBlocks)
};

template <class Scheduler>
struct Params {
  CUtensorMap a;
  CUtensorMap weights[2];  // For each half of a tile.
  CUtensorMap out;
  ScaleMaps blockScales;
  Epilogue epilogue;
  Scheduler scheduler;
  uint32_t clusterSize;
  View<float, 2> outScales;  // Where `out` takes FP8 codes.
  WARPFUSE_FIELDS(a, weights, out, blockScales, epilogue, scheduler, clusterSize, outScales)
};

// Where a GEMM's rows lie. These are a matrix's; a convolution has the same methods for patches of an image.
struct MatrixRows {
  // A tile's rows from `top`, at `depth`.
  __device__ void load(void* box, const CUtensorMap& a, int depth, int top, ptx::Barrier& landed) const {
    ptx::loadBox(box, a, {depth, top}, landed);
  }

  __device__ int weightDepthOf(int depth) const { return depth; }

  // The result's row for a warp's first.
  __device__ int resultRowOf(int row) const { return row; }

  __device__ void store(const CUtensorMap& out, int2 corner, const void* box) const {
    ptx::storeBox(out, {corner.x, corner.y}, box);
  }
};

}  // namespace warpfuse::tiles
