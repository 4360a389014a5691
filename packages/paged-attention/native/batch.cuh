// The sequences of a call, and a block's piece of work on one. Lengths and pages come from the device: each is guarded.
#pragma once
#include <warpfuse/any_view.cuh>
#include <warpfuse/fault.cuh>

namespace warpfuse {

// The smallest page. No run of this many keys, from a multiple of it, spans two pages.
constexpr int kRunKeys = 16;

struct Sequence {
  int firstToken, tokens, keys;

  bool operator==(const Sequence&) const = default;
};

// Some rows of one KV head of one sequence, against some of its keys. The rows of a KV head are its query heads for the
// first token, then those for the next, and so on: K and V are read once for all of them.
struct alignas(16) Work {
  int sequence, keyHead, firstToken;
  int firstRow, rows;
  int keys, diagonal;      // The sequence's keys, and the last that its first token sees.
  int firstTile, endTile;  // Of keys.
  int slot;                // Where a partial result goes; -1 if this work has all the keys.
  int firstWorker, parts;  // Of those that share the keys.
};

struct Batch {
  IndexView<1> cuSeqlensQ, seqlensKv;
  IndexView<2> pageTable;
  int32_t count, tokens;
  int32_t keyHeads, group;  // `group` query heads read each KV head.
  int32_t pages, pageShift, mostKeys;
  FaultFlag badIndex;
  WARPFUSE_FIELDS(cuSeqlensQ, seqlensKv, pageTable, count, tokens, keyHeads, group, pages, pageShift, mostKeys,
                  badIndex)

  template <Load kLoad = Load::Usual>
  __device__ int boundOf(int n) const {
    return min(max(cuSeqlensQ.load<kLoad>(n), int64_t(0)), int64_t(tokens));
  }

  // One past the end has no tokens. A length that the page table cannot hold counts as 0.
  template <Load kLoad>
  __device__ Sequence sequenceAt(int n) const {
    const int first = boundOf<kLoad>(min(n, count)), end = boundOf<kLoad>(min(n + 1, count));
    const int64_t keys = seqlensKv.load<kLoad>(min(n, count - 1));
    return {first, max(end - first, 0), uint64_t(keys) <= uint64_t(mostKeys) ? int(keys) : 0};
  }

  // -1 past the sequence's end, and for a page outside the cache.
  template <Load kLoad = Load::Usual>
  __device__ int pageOf(const Work& work, int key) const {
    const int64_t page = key < work.keys ? pageTable.load<kLoad>(work.sequence, key >> pageShift) : -1;
    return uint64_t(page) < uint64_t(pages) ? int(page) : -1;
  }

  // Reports what the guards above put right, but for the marks of padding: no keys, or a negative page. It is shared
  // among `warps` warps of each block, which the callers choose where they have time to spare.
  __device__ void reportFaults(uint32_t warp, uint32_t warps) const {
    const uint32_t own = warp * gridDim.x + blockIdx.x, all = warps * gridDim.x, sharers = max(all / max(count, 1), 1u);
#pragma unroll 1
    for (uint32_t i = own; i < count * sharers; i += all) {
      const int n = i / sharers;
      const int64_t first = cuSeqlensQ(n), end = cuSeqlensQ(n + 1), keys = end > first ? seqlensKv(n) : 0;
      const bool isBad =
          first < 0 || end < first || end > tokens || keys > mostKeys || (keys != 0 && keys < end - first);
      badIndex.raiseIf(isBad);
      const int lastPage = isBad ? -1 : int(keys - 1) >> pageShift;
#pragma unroll 1
      for (int at = i % sharers * 32 + threadIdx.x % 32; at <= lastPage; at += 32 * sharers)
        badIndex.raiseIf(pageTable(n, at) >= pages);
    }
    __syncwarp();
  }

  __device__ int rowInPage(int key) const { return key & (1 << pageShift) - 1; }

  // The token and the query head of a row, which counts from the work's first.
  __device__ int2 placeOf(const Work& work, int row) const {
    const uint32_t own = work.firstRow + row;
    return {work.firstToken + int(own / group), work.keyHead * group + int(own % group)};
  }
};

}  // namespace warpfuse
