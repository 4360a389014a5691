// The sequences of one side, queries or keys. Their lengths are read here, on the GPU, and clamped to the tensor.
#pragma once
#include <warpfuse/any_view.cuh>

namespace warpfuse {

constexpr int kTileRows = 128;
constexpr int kValueSize = 128;

struct Span {
  int first, length;
};

// A packed tensor is cut into stretches: the rows before the first sequence, each sequence, and the rows after the
// last. The tiles of stretch i are numbered from `first / 128 + i`, which needs no scan; some numbers stay unused.
struct Sequences {
  IndexView<1> lengths, bounds;  // Either may be null.
  int32_t rows, count;           // `count` is that of the packed sequences.
  WARPFUSE_FIELDS(lengths, bounds, rows, count)

  __device__ int clamped(int64_t row) const { return min(max(row, int64_t(0)), int64_t(rows)); }

  __device__ int startOf(int stretch) const {
    return stretch == 0 ? 0 : stretch > count + 1 ? rows : clamped(bounds(stretch - 1));
  }

  __device__ int stretchOfTile(int tile) const {
    int low = 0, high = bounds.data ? count + 1 : 0;
    while (low < high) {
      const int middle = (low + high + 1) / 2;
      if (startOf(middle) / kTileRows + middle <= tile) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    return low;
  }

  __device__ bool isSequence(int stretch) const { return !bounds.data || (stretch > 0 && stretch <= count); }

  // A dense tensor has one stretch for each batch entry.
  __device__ Span spanOf(int batch, int stretch) const {
    if (!bounds.data) return {0, lengths.data ? clamped(lengths(batch)) : rows};
    const int first = startOf(stretch);
    return {first, max(startOf(stretch + 1) - first, 0)};
  }

  static __device__ int firstTileOf(const Span& span, int stretch) { return span.first / kTileRows + stretch; }
};

}  // namespace warpfuse
