// The bookkeeping of a decoding step, which keeps it on the device. These are a few hundred integers each.
#include <warpfuse/fault.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/view.cuh>

namespace warpfuse {
namespace {

constexpr int kThreads = 128;

using List = View<const int32_t, 1>;
using Table = View<const int32_t, 2>;

__device__ int threadOfGrid() { return blockIdx.x * kThreads + threadIdx.x; }

struct CopyParams {
  Table source;
  View<int32_t, 2> target;
  List from, to;  // Either may be null.
  int32_t rows, columns, sourceRows, targetRows;
  FaultFlag pastEnd;
  WARPFUSE_FIELDS(source, target, from, to, rows, columns, sourceRows, targetRows, pastEnd)
};

__global__ void copyRows(const __grid_constant__ CopyParams p) {
  const int row = threadOfGrid() / p.columns, column = threadOfGrid() % p.columns;
  ptx::enterGrid();
  if (row >= p.rows) return;
  const int from = p.from.data ? *p.from.at(row) : row, to = p.to.data ? *p.to.at(row) : row;
  p.pastEnd.raiseIf(from >= p.sourceRows || to >= p.targetRows);
  if (to < 0 || to >= p.targetRows) return;
  *p.target.at(to, column) = from >= 0 && from < p.sourceRows ? *p.source.at(from, column) : 0;
}

struct PlaceParams {
  List lengths, shifts;  // The second may be null.
  Table pageTable;
  View<int32_t, 2> positions, cacheRows, keys;
  int32_t sequences, width, pageSize, mostPages;
  FaultFlag pastEnd;
  WARPFUSE_FIELDS(lengths, shifts, pageTable, positions, cacheRows, keys, sequences, width, pageSize, mostPages,
                  pastEnd)
};

__global__ void placeTokens(const __grid_constant__ PlaceParams p) {
  const int n = threadOfGrid() / p.width, t = threadOfGrid() % p.width;
  ptx::enterGrid();
  if (n >= p.sequences) return;
  const int64_t length = *p.lengths.at(n), position = length - 1 + t;
  const bool isLive = length > 0 && position < int64_t(p.mostPages) * p.pageSize;
  const int page = isLive ? *p.pageTable.at(n, position / p.pageSize) : -1;
  *p.positions.at(n, t) = isLive ? position + (p.shifts.data ? *p.shifts.at(n) : 0) : 0;
  *p.cacheRows.at(n, t) = page >= 0 ? int64_t(page) * p.pageSize + position % p.pageSize : -1;
  *p.keys.at(n, t) = isLive ? position + 1 : 0;
  p.pastEnd.raiseIf(length > 0 && !isLive);
}

struct AcceptParams {
  Table sampled, drafts, endTokens;
  List lengths, limits, slots;
  View<int32_t, 2> counts;  // May be null, with `slots`.
  View<int32_t, 2> tokens;
  View<int32_t, 1> length, accepted, token, row;
  int32_t sequences, width, ends, slotCount, vocabulary;
  FaultFlag pastEnd;
  WARPFUSE_FIELDS(sampled, drafts, endTokens, lengths, limits, slots, counts, tokens, length, accepted, token, row,
                  sequences, width, ends, slotCount, vocabulary, pastEnd)
};

__global__ void acceptDrafts(const __grid_constant__ AcceptParams p) {
  const int n = threadOfGrid();
  ptx::enterGrid();
  if (n >= p.sequences) return;
  const int length = *p.lengths.at(n), limit = *p.limits.at(n), slot = p.slots.data ? *p.slots.at(n) : -1;
  bool isLive = length > 0 && length < limit;
  bool isFaulty = slot >= p.slotCount;
  int kept = 0, token = 0;
  while (isLive && kept < p.width && (kept == 0 || token == *p.drafts.at(n, kept - 1))) {
    token = *p.tokens.at(n, kept) = *p.sampled.at(n, kept);
    if (slot >= 0 && slot < p.slotCount && token >= 0 && token < p.vocabulary) atomicAdd(p.counts.at(slot, token), 1);
    isFaulty |= slot >= 0 && token >= p.vocabulary;
    isLive = length + ++kept < limit;
    for (int i = 0; i < p.ends; ++i) isLive &= token != *p.endTokens.at(n, i);
  }
  for (int t = kept; t < p.width; ++t) *p.tokens.at(n, t) = -1;
  *p.length.at(n) = isLive ? length + kept : 0;
  *p.accepted.at(n) = isLive ? kept : 0;
  *p.token.at(n) = isLive ? token : 0;
  *p.row.at(n) = isLive ? n * p.width + kept - 1 : -1;
  p.pastEnd.raiseIf(isFaulty);
}

WARPFUSE_KERNELS() {
  addKernel("copyRows", copyRows, {kThreads});
  addKernel("placeTokens", placeTokens, {kThreads});
  addKernel("acceptDrafts", acceptDrafts, {kThreads});
}

}  // namespace
}  // namespace warpfuse
