// What both attention kernels are given, and the work that one row tile stands for.
#pragma once
#include "last_wave.cuh"
#include "tile_order.h"

namespace warpfuse {

struct TileOrder {
  uint32_t columns, rowTiles, group;
  bool isReversed;
  WARPFUSE_FIELDS(columns, rowTiles, group, isReversed)

  __device__ uint32_t count() const { return columns * rowTiles; }
};

// Rows are counted from the tile's first, and keys from the sequence's first.
struct Work {
  int batch, head, keyHead, split;
  int firstRow;            // In the tensor.
  int rows, liveRows;      // To be written; of those, not padding.
  Span keys;               // In the tensor.
  int firstValueTile;      // Of the sequence, among the transposed tiles of FP8 values.
  int diagonal;            // The key that row 0 is aligned with.
  int firstTile, endTile;  // Of keys.
  LastWave::Piece piece;
};

struct Problem {
  Sequences queries, keys;
  TileOrder order;
  FloatView<4> out;  // [splits * batch, rows, heads, 128]; FP32 if there are splits.
  View<float, 3> lse;
  View<const float, 1> sinks;
  const float *qScale, *kScale, *vScale;  // For FP8 codes, else null.
  float scale;                            // Times log2(e).
  int32_t left, right;                    // Huge where there is no bound.
  bool isBottomRight;
  uint32_t batch, heads, headsPerKey, splits;
  WARPFUSE_FIELDS(queries, keys, order, out, lse, sinks, qScale, kScale, vScale, scale, left, right, isBottomRight,
                  batch, heads, headsPerKey, splits)

  // A hidden score, -inf, must stay so: a scale of 0 becomes a tiny one, and a negative one NaN.
  __device__ float scoreScale() const {
    const float all = qScale ? scale * *qScale * *kScale : scale;
    return all >= 0 ? fmaxf(all, 0x1p-126f) : NAN;
  }

  // A cluster's work is one row tile for each of its blocks. Its sequences are not packed.
  template <int TileKeys>
  __device__ Work workAt(uint32_t index, int clusterSize = 1) const {
    const auto [column, rowTile] = placeOf(order, index);
    Work work;
    work.head = column % heads, work.split = column / heads % splits, work.batch = column / (heads * splits);
    work.keyHead = work.head / headsPerKey;

    const int stretch = queries.stretchOfTile(rowTile);
    const Span own = queries.spanOf(work.batch, stretch);
    const int top = (int(rowTile) * clusterSize - queries.firstTileOf(own, stretch)) * kTileRows;
    work.firstRow = own.first + top;
    work.rows = min((queries.bounds.data ? own.length : queries.rows) - top, clusterSize * kTileRows);
    work.liveRows = queries.isSequence(stretch) ? min(own.length - top, clusterSize * kTileRows) : 0;
    work.keys = keys.spanOf(work.batch, stretch);
    work.firstValueTile = keys.firstTileOf(work.keys, stretch);
    work.diagonal = top + (isBottomRight ? work.keys.length - own.length : 0);

    const int from = max(work.diagonal - left, 0), to = min(work.diagonal + work.liveRows + right, work.keys.length);
    const bool seesKeys = from < to && work.liveRows > 0;
    const int first = from / TileKeys, tiles = seesKeys ? (to - 1) / TileKeys + 1 - first : 0;
    work.firstTile = first + tiles * work.split / splits;
    work.endTile = first + tiles * (work.split + 1) / splits;
    return work;
  }
};

// Which keys a warp's 16 rows may see.
struct Mask {
  int from, to;  // Of its first row; each later row's are one further on.
  int length;

  __device__ Mask(const Problem& p, const Work& work, int top)
      : from(work.diagonal + top - p.left), to(work.diagonal + top + p.right + 1), length(work.keys.length) {}

  __device__ bool hidesAny(int firstKey, int count) const {
    return firstKey < from + 15 || firstKey + count > min(to, length);
  }
  __device__ bool hidesAll(int firstKey, int count) const { return firstKey + count <= from || firstKey >= to + 15; }

  // A hidden score is replaced, not added to, so NaN in a key that is out of sight does no harm.
  template <int Count>
  __device__ void apply(float (&scores)[Count], int firstKey) const {
    const int lane = threadIdx.x % 32, own = firstKey + lane % 4 * 2;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = lane / 4 + 8 * half, low = from + row - own, high = min(to + row, length) - own;
#pragma unroll
      for (int i = 0; i < Count / 2; ++i) {
        const int key = i / 2 * 8 + i % 2;
        if (key < low || key >= high) scores[i / 2 * 4 + 2 * half + i % 2] = -INFINITY;
      }
    }
  }
};

}  // namespace warpfuse
