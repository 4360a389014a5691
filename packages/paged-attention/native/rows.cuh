// What a warp does with its 16 rows of a work, on Hopper and elsewhere: fetch their queries, mask, and store them.
#pragma once
#include <warpfuse/attention/softmax.cuh>
#include <warpfuse/ptx/mma.cuh>

#include "results.cuh"
#include "schedule.cuh"

namespace warpfuse {

struct Problem {
  Batch batch;
  Sharing sharing;
  View<const uint16_t, 3> q;  // [tokens, heads, size]
  Results results;
  float scale;  // Times log2(e); above 0, so that a hidden score stays -inf.
  WARPFUSE_FIELDS(batch, sharing, q, results, scale)
};

template <class T, int Size>
struct Head {};

// Calls `add(head, name)` for each dtype and head size that has kernels.
template <class Add>
void forEachHead(Add add) {
  add(Head<bfloat16, 64>(), "bfloat16.64");
  add(Head<bfloat16, 128>(), "bfloat16.128");
  add(Head<bfloat16, 256>(), "bfloat16.256");
  add(Head<float16, 64>(), "float16.64");
  add(Head<float16, 128>(), "float16.128");
  add(Head<float16, 256>(), "float16.256");
}

// Rows of a head in shared memory. Each eight rows stay together, as swizzled panels of 64 columns, so that a page's
// run of keys is one TMA box however wide the head is.
template <int Rows, int HeadSize>
struct alignas(1024) Tile {
  static constexpr int kPanelBytes = 1024, kGroupBytes = 8 * 2 * HeadSize, kRowPieces = HeadSize / 8;

  uint8_t bytes[Rows / 8 * kGroupBytes];

  // A piece is 16 bytes.
  __device__ uint8_t* at(uint32_t row, uint32_t piece = 0) {
    return bytes + row / 8 * kGroupBytes + piece / 8 * kPanelBytes + swizzled(row % 8, piece % 8);
  }
};

// Rows past the work's are zero.
template <int Rows, int HeadSize>
__device__ void loadQueriesAsync(const Problem& p, const Work& work, int top, Tile<Rows, HeadSize>& tile) {
  constexpr int kRowPieces = HeadSize / 8;
  const int lane = threadIdx.x % 32, rows = work.rows - top;
  const int2 place = p.batch.placeOf(work, top + lane % 16);
  const int64_t own = lane % 16 < rows ? offsetOf(p.q.strides, place.x, place.y) : 0;
#pragma unroll 4
  for (int i = lane; i < 16 * kRowPieces; i += 32) {
    const int row = i / kRowPieces, piece = i % kRowPieces;
    ptx::copyAsync(tile.at(top + row, piece), p.q.data + __shfl_sync(~0u, own, row) + 8 * piece, row < rows ? 16 : 0);
  }
  ptx::commitCopies();
}

// Which keys a thread's two rows may see.
class Mask {
 public:
  __device__ Mask(const Batch& batch, const Work& work, int top) {
    for (int half = 0; half < 2; ++half) {
      const uint32_t row = work.firstRow + top + threadIdx.x % 32 / 4 + 8 * half;
      ends_[half] = min(work.diagonal + int(row / batch.group) + 1, work.keys);
    }
  }

  // A hidden score is replaced, not added to, so NaN in a key that is out of sight does no harm.
  template <int Count>
  __device__ void apply(float (&scores)[Count], int firstKey) const {
    if (!__any_sync(~0u, firstKey + 2 * Count > ends_[0])) return;
    const int own = firstKey + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (i / 4 * 8 + i % 2 >= ends_[i / 2 % 2] - own) scores[i] = -INFINITY;
    }
  }

 private:
  int ends_[2];
};

// A row that saw no key gives zeros, and an lse of -inf.
template <bool kSplitsKeys, class T, int Count>
__device__ void storeRows(const Problem& p, const Work work, int top, const Softmax<T>& softmax,
                          const float (&outputs)[Count]) {
  const int quarter = threadIdx.x % 4;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = top + threadIdx.x % 32 / 4 + 8 * half;
    const bool isLive = row < work.rows;
    const float sum = warpSum<4>(softmax.sum[half]), lse = softmax.base[half] + __log2f(sum);
    const float factor = sum == 0 ? 0 : ptx::reciprocalApproximate(sum);
    auto output = [&](int group, int i) { return outputs[4 * group + 2 * half + i] * factor; };

    if (kSplitsKeys && __any_sync(~0u, work.slot >= 0)) {
      float4* quads = p.results.partials + (work.slot * p.results.slotQuads + 4 * row + quarter);
#pragma unroll
      for (int i = 0; i < Count / 8; ++i) {
        const float4 quad{output(2 * i, 0), output(2 * i, 1), output(2 * i + 1, 0), output(2 * i + 1, 1)};
        if (isLive) quads[4 * work.rows * i] = quad;
      }
      if (isLive && quarter == 0) p.results.partialLse[work.slot * p.results.slotRows + row] = lse;
      continue;
    }
    // Neighbouring lanes trade pairs, so that each store fills whole 32-byte sectors.
    const int2 place = p.batch.placeOf(work, row);
    auto* fours = reinterpret_cast<uint2*>(p.results.out.at(place.x, place.y)) + quarter % 2 * 2 + quarter / 2;
    uint2 own[Count / 8];
#pragma unroll
    for (int i = 0; i < Count / 8; ++i) {
      const uint32_t left = packPair<T>(output(2 * i, 0), output(2 * i, 1));
      const uint32_t right = packPair<T>(output(2 * i + 1, 0), output(2 * i + 1, 1));
      const uint32_t traded = __shfl_xor_sync(~0u, quarter % 2 ? left : right, 1);
      own[i] = {quarter % 2 ? traded : left, quarter % 2 ? right : traded};
    }
    if (isLive) {
#pragma unroll
      for (int i = 0; i < Count / 8; ++i) __stcs(fours + 4 * i, own[i]);
      if (quarter == 0) *p.results.lse.at(place.y, place.x) = lse * kLn2;
    }
    __syncwarp();
  }
}

// The tokens before the first sequence and after the last. Called by `warps` warps of every block.
template <int HeadSize>
__device__ void clearPadding(const Problem& p, int warp, int warps) {
  if (p.sharing.takes == Takes::Prompts) return;
  const int first = p.batch.boundOf(0), covered = max(p.batch.boundOf(p.batch.count) - first, 0);
  const int heads = p.batch.keyHeads * p.batch.group, lane = threadIdx.x % 32;
#pragma unroll 1
  for (int i = blockIdx.x * warps + warp; i < (p.batch.tokens - covered) * heads; i += gridDim.x * warps) {
    const int token = i / heads + (i / heads < first ? 0 : covered), head = i % heads;
    if (lane < HeadSize / 8) reinterpret_cast<uint4*>(p.results.out.at(token, head))[lane] = {};
    if (lane == 0) *p.results.lse.at(head, token) = -INFINITY;
  }
}

}  // namespace warpfuse
