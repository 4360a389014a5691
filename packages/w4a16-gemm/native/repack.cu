// Between a checkpoint's four-bit codes and the packed order, and the activations' columns into a weight's order.
#include <warpfuse/fault.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/view.cuh>

#include "chunk.cuh"

namespace warpfuse::w4 {
namespace {

constexpr int kThreads = 256;

// In the order of SHUFFLES in StoredNibbles.ts, which explains the struct below too.
enum class Shuffle : int32_t { None, Awq, Packed };

struct StoredNibbles {
  const uint8_t* bytes;
  int64_t rowBytes;
  int32_t isTransposed, packedAxis;
  Shuffle shuffle;
  WARPFUSE_FIELDS(bytes, rowBytes, isTransposed, packedAxis, shuffle)

  __device__ int placeOf(int index) const {
    if (shuffle == Shuffle::Awq) return (index & ~7) + 4 * (index & 1) + (index & 7) / 2;
    return shuffle == Shuffle::Packed ? packedPlaceOf(index) : index;
  }

  __device__ uint32_t operator()(int row, int column) const {
    const int outer = isTransposed ? column : row, inner = isTransposed ? row : column;
    const int place = packedAxis == 1 ? placeOf(inner) : 8 * inner + (outer & 7);
    return bytes[(packedAxis == 1 ? outer : outer >> 3) * rowBytes + (place >> 1)] >> 4 * (place & 1) & 15;
  }
};

struct ColumnOrder {
  View<const int32_t, 1> columns;  // Null where they are in order.
  FaultFlag isOutside;
  WARPFUSE_FIELDS(columns, isOutside)

  __device__ int operator()(int place, int depth) const {
    if (!columns.data) return place;
    const uint32_t column = *columns.at(place);
    isOutside.raiseIf(column >= depth);
    return column < depth ? column : 0;
  }
};

struct ZeroPoints {
  StoredNibbles stored;
  View<uint8_t, 2> out;
  int32_t groups, offset;
  WARPFUSE_FIELDS(stored, out, groups, offset)
};

struct RowScale {
  const float *factor, *divisor;
  View<float, 1> out;
  WARPFUSE_FIELDS(factor, divisor, out)
};

struct RepackParams {
  StoredNibbles codes;
  ColumnOrder order;
  uint8_t* out;
  int64_t outRowBytes;
  int32_t rows, chunks;
  int32_t packs;  // Whether `out` is in the packed order.
  ZeroPoints zeros;
  RowScale rowScale;
  WARPFUSE_FIELDS(codes, order, out, outRowBytes, rows, chunks, packs, zeros, rowScale)
};

// A thread writes one chunk. Neighbouring threads read neighbouring words of the source.
__global__ void __launch_bounds__(kThreads) repack(const __grid_constant__ RepackParams p) {
  ptx::enterGrid();
  const int64_t thread = int64_t(blockIdx.x) * kThreads + threadIdx.x;
  if (thread >= int64_t(p.rows) * p.chunks) return;
  const int row = p.codes.isTransposed ? thread % p.rows : thread / p.chunks;
  const int chunk = p.codes.isTransposed ? thread / p.rows : thread % p.chunks;

  Chunk words{};
#pragma unroll
  for (int place = 0; place < kChunk; ++place) {
    const int column = kChunk * chunk + (p.packs ? place / 4 + place % 4 * 8 : place);
    words[place / 8] |= p.codes(row, p.order(column, kChunk * p.chunks)) << place % 8 * 4;
  }
  reinterpret_cast<Chunk*>(p.out + row * p.outRowBytes)[chunk] = words;

  // A row has no more zero points than chunks.
  if (chunk < p.zeros.groups) {
    // The offset was taken from whole words, so it carries from each of a word's eight rows into the next.
    int sum = 0;
    for (int r = row - row % 8; r <= row; ++r) sum = sum / 16 + p.zeros.stored(r, chunk) + p.zeros.offset;
    *p.zeros.out.at(row, chunk) = sum % 16;
  }
  if (const auto& [factor, divisor, out] = p.rowScale; out.data && chunk == 0)
    *out.at(row) = __fdiv_rn(factor ? *factor : 1.0f, divisor ? *divisor : 1.0f);
}

struct ReorderParams {
  View<const uint16_t, 2> a;
  ColumnOrder order;
  uint16_t* out;
  int32_t depth;
  WARPFUSE_FIELDS(a, order, out, depth)
};

__global__ void __launch_bounds__(kThreads) reorder(const __grid_constant__ ReorderParams p) {
  ptx::enterGrid();
  const int64_t row = blockIdx.x;
  const int column = blockIdx.y * kThreads + threadIdx.x;
  if (column < p.depth) p.out[row * p.depth + column] = *p.a.at(row, p.order(column, p.depth));
}

WARPFUSE_KERNELS() {
  addKernel("repack", repack, {kThreads});
  addKernel("reorder", reorder, {kThreads});
}

}  // namespace
}  // namespace warpfuse::w4
