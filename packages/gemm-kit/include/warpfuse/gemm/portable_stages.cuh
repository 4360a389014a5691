// The portable product's tile: its sizes, its shared memory, and the copies that fill it.
#pragma once
#include <warpfuse/gemm/portable_format.cuh>
#include <warpfuse/gemm/tile_order.cuh>

namespace warpfuse::portable {

template <class F>
struct TileParams {
  View<const typename F::A, 2> a;
  View<const typename F::Weight, 2> weights[2];
  FloatView<2> out;
  Epilogue epilogue;
  BlockScales blockScales;
  TileOrder order;
  int32_t depth;
  WARPFUSE_FIELDS(a, weights, out, epilogue, blockScales, order, depth)
};

// A warp has half of the rows, by 64 weight rows. As in portableLaunches.ts.
template <class F, int Columns, int StepBytes, int Stages>
struct Tile {
  using Format = F;
  // FP8 weights need registers for a second set of sums.
  static constexpr int kRows = F::kHasFp8Weights ? 64 : 128;
  static constexpr int kColumns = Columns, kHalf = Columns / 2, kThreads = Columns;
  static constexpr int kStepBytes = StepBytes;  // Of each row of activations.
  static constexpr int kStages = Stages;
};

// Rows of 16-byte pieces. The swizzle keeps apart in the banks one piece of eight rows, which ldmatrix reads at once,
// and two neighbouring pieces of four rows, which 8-byte loads do.
template <int Rows, int RowBytes>
struct Operand {
  static constexpr int kRows = Rows, kPieces = RowBytes / 16;

  uint4 pieces[Rows][kPieces];

  // `top` is a multiple of 8, and stands apart so that it becomes a constant offset.
  __device__ uint4* at(int top, uint32_t row, uint32_t piece) {
    return pieces[row] + (piece ^ (row % 4 / (8 / kPieces) * 2 | row / 4 % 2)) + top * kPieces;
  }
};

template <class T>
struct Stage {
  Operand<T::kRows, T::kStepBytes> a;
  Operand<T::kHalf, T::kStepBytes / T::Format::kParts> weights[2];
};

template <class T>
struct Shared {
  Stage<T> stages[T::kStages];
  float2 factors[2][T::kHalf];
  int2 origin;  // For the epilogue, which the compiler would otherwise prepare in registers that the loop needs.
  float rowScales[T::kRows];
  float runScales[2][2][T::Format::kHasFp8Weights ? T::kRows : 1];  // Of even and odd steps, for each half and row.
};

// A thread's part in copying an operand: one piece of every few rows. Rows past the end are left as they are, and
// their results are not stored. Steps run from the last to the first, so that only the first copy meets a row's end.
template <class T, class To, bool IsWeight>
class RowCopier {
 public:
  static constexpr int kPassRows = T::kThreads / To::kPieces, kPasses = To::kRows / kPassRows;

  static __device__ int row() { return threadIdx.x / To::kPieces; }
  static __device__ int piece() { return threadIdx.x % To::kPieces; }

  template <class Value>
  __device__ RowCopier(const View<const Value, 2>& from, int top, int rows)
      : source_(reinterpret_cast<const char*>(from.at(top + sourceOf(row())))),
        stride_(from.strides[0] * sizeof(Value)),
        rowsLeft_(rows - top - sourceOf(row())) {}

  __device__ void copyLast(To& to, int step, int rowBytes) {
    const int offset = 16 * (step * To::kPieces + piece()), bytes = min(max(rowBytes - offset, 0), 16);
    source_ += offset;
#pragma unroll
    for (int top = 0; top < To::kRows; top += kPassRows) {
      if (sourceOf(top) < rowsLeft_)
        ptx::copyAsync(to.at(top, row(), piece()), source_ + sourceOf(top) * stride_, bytes);
    }
    // Or the compiler would work these out again in every step.
    asm("" : "+l"(source_), "+r"(rowsLeft_));
  }

  // The step before the one that was last copied, if there is one.
  __device__ void copyNext(To& to, int step) {
    source_ -= 16 * To::kPieces;
    const int rowsLeft = step >= 0 ? rowsLeft_ : 0;
#pragma unroll
    for (int top = 0; top < To::kRows; top += kPassRows)
      ptx::copyAsyncIf(to.at(top, row(), piece()), source_ + sourceOf(top) * stride_, sourceOf(top) < rowsLeft);
  }

 private:
  // Each 32 weight rows are stored in the order that leaves a lane with eight neighbouring result columns.
  static __device__ int sourceOf(int stored) {
    return IsWeight ? (stored & ~30) + (stored & 6) * 4 + (stored & 24) / 4 : stored;
  }

  const char* source_;
  int64_t stride_;
  int rowsLeft_;
};

// Where a product's rows lie. These are a matrix's; a convolution gathers its own from an image.
template <class T>
struct MatrixRows : RowCopier<T, decltype(Stage<T>::a), false> {
  __device__ MatrixRows(const TileParams<typename T::Format>& p, int top)
      : MatrixRows::RowCopier(p.a, top, p.epilogue.rows) {}
};

}  // namespace warpfuse::portable
