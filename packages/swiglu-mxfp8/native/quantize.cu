// MXFP8 quantisation of a source's outputs, one tile a block. Rows are quantised straight from registers. For columns
// the values pass through shared memory and come back transposed. Scales are gathered there too, so that they leave
// in whole sectors.
#include <algorithm>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/matrix.cuh>

#include "scales.cuh"
#include "sources.cuh"

namespace warpfuse {
namespace {

struct Params {
  SourceParams source;
  View<uint8_t, 2> rowData;  // [rows, outputs * columns], or null
  View<uint8_t, 2> colData;  // [outputs * columns, rows], or null
  Scales rowScales, colScales;
  bool roundsUp;
  uint32_t tilesAcross;  // The grid covers the scales' padding too.
  uint32_t ahead;        // A block prefetches the tile this far on, unless that is 0.
  WARPFUSE_FIELDS(source, rowData, colData, rowScales, colScales, roundsUp, tilesAcross, ahead)
};

// A tile of fewer than 32 rows holds no column block, so it serves the rowwise layout alone.
template <int Rows, int Columns>
struct Tiling {
  static constexpr int kRows = Rows, kColumns = Columns;
  static constexpr int kThreads = Rows < 64 ? 128 : 4 * Rows;
  static constexpr bool kHasColumnSide = Rows >= 32;
};

template <class Source, class Shape>
struct Tile {
  static constexpr int kRows = Shape::kRows, kColumns = Shape::kColumns, kThreads = Shape::kThreads;
  static constexpr int kOutputs = Source::kOutputs, kHalves = Source::kHalves;
  static constexpr int kVectors = kColumns / 8;
  static constexpr int kRowsAtOnce = kThreads / kVectors;
  // Rows whose loads a thread has in flight at once: as many as fit in 32 registers.
  static constexpr int kBatch = std::min(kRows / kRowsAtOnce, sizeof(Source) > (kIsBlackwellBuild ? 16 : 32) ? 2 : 4);
  // Bounds the registers. Fewer loads a thread need more threads.
  static constexpr int kResidentThreads = !kIsHopperBuild                 ? 1024
                                          : kRows == 8                    ? 1536
                                          : kBatch * sizeof(Source) <= 64 ? 1280
                                                                          : 1024;
  static constexpr int kRun = kRows >= 64 ? 16 : 8;  // Rows of one column that a lane quantises.

  struct Shared {
    alignas(16) uint8_t rowScales[kOutputs][kRows][kColumns / 32];
    alignas(16) uint8_t colScales[kOutputs][kColumns][(kRows + 31) / 32];
    Words values[kOutputs][kHalves][Shape::kHasColumnSide ? kRows : 1][kVectors];
  };

  const Params& p;
  Shared& shared;
  int64_t firstRow, firstColumn;

  // A sector of row scales holds rows that are 32 apart, so a tile with no column side takes such rows.
  static __device__ int rowOffset(unsigned i) { return Shape::kHasColumnSide ? i : i % 4 * 32 + i / 4; }

  static __device__ int64_t firstRowOf(unsigned tile) {
    constexpr int kPerGroup = 128 / kRows;
    return int64_t(tile / kPerGroup) * 128 + tile % kPerGroup * (Shape::kHasColumnSide ? kRows : kRows / 4);
  }

  __device__ int64_t rowAt(int i) const { return firstRow + rowOffset(i); }

  // The eight rows that one ldmatrix phase reads fall into different banks.
  __device__ Words& valuesAt(int output, int half, unsigned row, unsigned vector) const {
    return shared.values[output][half][row][(vector ^ (row / kRun % 4 * 2 + row % 2)) % kVectors];
  }

  __device__ void quantizeRow(const Source& inputs, unsigned i, unsigned vector, bool isInside) const {
    Run<8, kHalves> runs[kOutputs];
    inputs.compute(runs);
#pragma unroll
    for (int output = 0; output < kOutputs; ++output) {
      if constexpr (Shape::kHasColumnSide) {
#pragma unroll
        for (int half = 0; half < kHalves; ++half) valuesAt(output, half, i, vector) = runs[output].halves[half];
        if (!p.rowData.data) continue;
      }
      auto [codes, scale] = quantize(runs[output], p.roundsUp);
      uint8_t* target = p.rowData.at(rowAt(i)) + output * p.source.columns + firstColumn + 8 * vector;
      if (isInside) __stcs(reinterpret_cast<uint2*>(target), {codes[0], codes[1]});
      if (vector % 4 == 0) shared.rowScales[output][i][vector / 4] = scale;
    }
  }

  // A thread for each line of L2.
  __device__ void prefetchLaterTile() const {
    constexpr int kLines = (kColumns + Source::kLineColumns - 1) / Source::kLineColumns;
    static_assert(kRows * kLines <= kThreads);
    if (p.ahead == 0 || threadIdx.x >= kRows * kLines) return;
    const unsigned tile = blockIdx.x + p.ahead;
    const int64_t row = firstRowOf(tile / p.tilesAcross) + rowOffset(threadIdx.x / kLines);
    const int64_t column = int64_t(tile % p.tilesAcross) * kColumns + threadIdx.x % kLines * Source::kLineColumns;
    if (row < p.source.rows && column < p.source.columns) Source::prefetch(p.source, row, column);
  }

  __device__ void quantizeRows() const {
    const unsigned vector = threadIdx.x % kVectors;
    const int64_t column = firstColumn + 8 * vector;
    const int rowsInside = column < p.source.columns ? min(p.source.rows - firstRow, int64_t(128)) : 0;
#pragma unroll
    for (int top = 0; top < kRows; top += kBatch * kRowsAtOnce) {
      const unsigned first = top + threadIdx.x / kVectors;
      Source inputs[kBatch] = {};
      bool isInside[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        isInside[i] = rowOffset(first + i * kRowsAtOnce) < rowsInside;
        if (isInside[i]) inputs[i].load(p.source, rowAt(first + i * kRowsAtOnce), column);
      }
      if (top == 0) prefetchLaterTile();
#pragma unroll
      for (int i = 0; i < kBatch; ++i) quantizeRow(inputs[i], first + i * kRowsAtOnce, vector, isInside[i]);
    }
  }

  // The row count is anything, so a column may end, or start, anywhere in a vector.
  static __device__ void storeColumnCodes(uint8_t* target, const Vector<uint32_t, kRun / 4>& codes, int64_t rowsLeft) {
    using Codes = std::conditional_t<kRun == 16, uint4, uint2>;
    if (rowsLeft >= kRun && uintptr_t(target) % kRun == 0) {
      __stcs(reinterpret_cast<Codes*>(target), reinterpret_cast<const Codes&>(codes));
      return;
    }
#pragma unroll
    for (int i = 0; i < kRun; i += 4) {
      if (rowsLeft >= i + 4 && uintptr_t(target) % 4 == 0) {
        *reinterpret_cast<uint32_t*>(target + i) = codes[i / 4];
      } else {
        for (int byte = 0; byte < 4 && i + byte < rowsLeft; ++byte) target[i + byte] = codes[i / 4] >> 8 * byte;
      }
    }
  }

  // A warp takes 8 columns by 4 runs at a time. Its row addresses are chosen so that each lane gets one whole run.
  __device__ void quantizeColumns(int output) const {
    constexpr int kPiecesDown = kRows / (4 * kRun);
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int step = 0; step < kPiecesDown * kVectors * 32 / kThreads; ++step) {
      int piece = step * (kThreads / 32) + threadIdx.x / 32;
      int top = piece % kPiecesDown * 4 * kRun, vector = piece / kPiecesDown;
      Run<kRun, kHalves> run;
#pragma unroll
      for (int half = 0; half < kHalves; ++half) {
#pragma unroll
        for (int i = 0; i < kRun; i += 8) {
          int row = top + lane % 8 / 2 * kRun + i + lane / 8 * 2 + lane % 2;
          ptx::loadMatricesTransposed(&run.halves[half][i / 2], &valuesAt(output, half, row, vector));
        }
      }
      auto [codes, scale] = quantize(run, p.roundsUp);
      int row = top + lane % 4 * kRun, column = 8 * vector + lane / 4;
      if (row % 32 == 0) shared.colScales[output][column][row / 32] = scale;
      if (firstColumn + column >= p.source.columns) continue;
      uint8_t* target = p.colData.at(output * p.source.columns + firstColumn + column) + firstRow + row;
      storeColumnCodes(target, codes, p.source.rows - firstRow - row);
    }
  }

  template <int Count>
  static __device__ void storeScales(const Scales& scales, int64_t line, int64_t firstBlock, int64_t endBlock,
                                     const uint8_t (&bytes)[Count]) {
    uint8_t* target = scales.at(line, firstBlock);
    if (Count == 4 && (firstBlock | uintptr_t(target)) % 4 == 0 && firstBlock + 4 <= endBlock) {
      *reinterpret_cast<uint32_t*>(target) = *reinterpret_cast<const uint32_t*>(bytes);
      return;
    }
#pragma unroll 1
    for (int i = 0; i < Count && firstBlock + i < endBlock; ++i) *scales.at(line, firstBlock + i) = bytes[i];
  }

  // The order in which neighbouring threads write neighbouring words of a swizzled tile.
  template <int Lines>
  static __device__ int lineOf(unsigned thread) {
    return Lines == 128 ? thread % 4 * 32 + thread % 128 / 4 : thread % Lines;
  }

  // The padding follows the last output, so an earlier one ends where the next begins.
  __device__ void storeRowScales(int output, int i) const {
    if (!p.rowData.data || rowAt(i) >= p.rowScales.lines) return;
    int64_t endBlock = output + 1 < kOutputs ? p.source.columns / 32 : p.rowScales.blocks;
    int64_t firstBlock = (output * p.source.columns + firstColumn) / 32;
    storeScales(p.rowScales, rowAt(i), firstBlock, endBlock, shared.rowScales[output][i]);
  }

  __device__ void storeColumnScales(int output, int i) const {
    int64_t line = output * p.source.columns + firstColumn + i;
    if (line >= (output + 1 < kOutputs ? p.source.columns : p.colScales.lines)) return;
    storeScales(p.colScales, line, firstRow / 32, p.colScales.blocks, shared.colScales[output][i]);
  }

  // A thread for each line of each output and side, so that all leave at once.
  __device__ void storeAllScales() const {
    static_assert(kThreads >= kOutputs * (kRows + (Shape::kHasColumnSide ? kColumns : 0)));
    const unsigned ofColumns = threadIdx.x - kOutputs * kRows;
    if (threadIdx.x < kOutputs * kRows) {
      storeRowScales(threadIdx.x / kRows, lineOf<kRows>(threadIdx.x));
    } else if (Shape::kHasColumnSide && ofColumns < kOutputs * kColumns) {
      storeColumnScales(ofColumns / kColumns, lineOf<kColumns>(ofColumns));
    }
  }
};

template <class Source, class Shape>
__global__ void __launch_bounds__(Shape::kThreads, Tile<Source, Shape>::kResidentThreads / Shape::kThreads)
    quantizeTile(const __grid_constant__ Params p) {
  using ThisTile = Tile<Source, Shape>;
  extern __shared__ uint4 memory[];
  const ThisTile tile{p, *reinterpret_cast<typename ThisTile::Shared*>(memory),
                      ThisTile::firstRowOf(blockIdx.x / p.tilesAcross),
                      int64_t(blockIdx.x % p.tilesAcross) * Shape::kColumns};
  __builtin_assume(threadIdx.x < Shape::kThreads);
  ptx::enterGrid();

  tile.quantizeRows();
  __syncthreads();
  if constexpr (Shape::kHasColumnSide) {
    for (int output = 0; output < Source::kOutputs; ++output) tile.quantizeColumns(output);
    __syncthreads();
  }
  tile.storeAllScales();
}

template <class Source, class... Shapes>
void addTilings(const std::string& source) {
  (addKernel(source + "." + std::to_string(Shapes::kRows) + "x" + std::to_string(Shapes::kColumns),
             quantizeTile<Source, Shapes>, {Shapes::kThreads, sizeof(typename Tile<Source, Shapes>::Shared)}),
   ...);
}

template <class Source>
void addSource(const std::string& name) {
  addTilings<Source, Tiling<8, 128>, Tiling<16, 128>, Tiling<32, 32>, Tiling<64, 64>, Tiling<128, 128>>(name);
}

WARPFUSE_KERNELS() {
  addSource<Forward>("forward");
  addSource<Backward>("backward");
  addSource<Plain<bfloat16>>("bfloat16");
  addSource<Plain<float16>>("float16");
  addSource<Plain<float>>("float32");
}

}  // namespace
}  // namespace warpfuse
