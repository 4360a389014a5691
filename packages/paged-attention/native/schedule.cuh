// Who does what. Every block works this out from the lengths on the device, so one captured graph serves all lengths.
//
// An item is a tile of rows of one KV head. A sequence's items run from its last rows, which see the most keys.
// Either items are dealt out whole, to and fro over the workers, which evens out their falling lengths; or their key
// tiles are laid end to end and cut into equal shares, and merge.cu joins the items that were cut.
#pragma once
#include <warpfuse/warp.cuh>

#include "batch.cuh"

namespace warpfuse {

// When a call has two kernels, one takes the prompts and the other the rest.
enum class Takes : int32_t { All, Prompts, Others };

struct Sharing {
  Takes takes;
  // A prompt has rows enough to fill the card; or else more than a few, and keys too few to be worth splitting.
  int32_t fillingRows, fewRows, fewKeys;
  uint32_t clusterSize;  // The blocks of a cluster are one worker, with neighbouring rows and the same keys.
  Work* splits;          // [workers]: each one's first work. Null if items are dealt out whole.
  WARPFUSE_FIELDS(takes, fillingRows, fewRows, fewKeys, clusterSize, splits)

  __device__ bool includes(int rows, int keys) const {
    const bool isPrompt = rows >= fillingRows || (rows > fewRows && keys <= fewKeys);
    return takes == Takes::All || isPrompt == (takes == Takes::Prompts);
  }
};

// For a whole warp. Its lanes hold 32 sequences at a time. A unit is a key tile if `kSplitsKeys`, else an item.
template <int TileRows, int TileKeys, bool kSplitsKeys>
class Schedule {
 public:
  __device__ Schedule(const Batch& batch, const Sharing& sharing) : batch_(batch), sharing_(sharing) {}

  // Before `enterGrid`, an earlier kernel may still change the lengths, so they give only a guess.
  template <Load kLoad = Load::Usual>
  __device__ void start() {
    hold<kLoad>(0, 0);
    wave_ = 0;
    if constexpr (kSplitsKeys) {
      uint32_t units = unitsOf(own_);
#pragma unroll 2
      for (int n = 32 + lane(); n < batch_.count; n += 32) units += unitsOf(batch_.sequenceAt<kLoad>(n));
      const uint32_t total = __reduce_add_sync(~0u, units);
      share_ = max((total + workers() - 1) / workers(), 1u);
      unit_ = worker() * share_, stop_ = min(unit_ + share_, total);
    }
  }

  // Whether a guess is known to be right: the lanes hold every sequence, and none has changed.
  __device__ bool isConfirmed() const {
    return __all_sync(~0u, batch_.sequenceAt<Load::Usual>(lane()) == own_) && batch_.count <= 32;
  }

  template <Load kLoad = Load::Usual>
  __device__ bool next(Work& work) {
    if constexpr (kSplitsKeys) {
      if (unit_ >= stop_) return false;
    } else {
      unit_ = wave_ * workers() + (wave_ % 2 ? workers() - 1 - worker() : worker());
      ++wave_;
    }
    uint32_t holders;
    while ((holders = __ballot_sync(~0u, unit_ < end_)) == 0) {
      if (first_ + 32 >= batch_.count) return false;
      hold<kLoad>(first_ + 32, __shfl_sync(~0u, end_, 31));
    }
    const int holder = __ffs(holders) - 1;
    auto held = [&](auto value) { return __shfl_sync(~0u, value, holder); };
    const Sequence sequence{held(own_.firstToken), held(own_.tokens), held(own_.keys)};
    const uint32_t offset = unit_ - held(end_ - unitsOf(own_)), cost = costOf(sequence);
    work = wholeItem(first_ + holder, sequence, offset / cost);
    if constexpr (kSplitsKeys) cut(work, offset % cost, cost);
    return true;
  }

  // Tells merge.cu whether this worker's first work, if it has any, continues another's.
  __device__ void noteSplit(bool hasWork, Work first) const {
    if (!hasWork || first.firstTile == 0) first.rows = 0;
    if (kSplitsKeys && lane() == 0) sharing_.splits[worker()] = first;
  }

 private:
  static __device__ int lane() { return threadIdx.x % 32; }
  __device__ uint32_t clusterSize() const { return kSplitsKeys ? 1 : sharing_.clusterSize; }
  __device__ uint32_t workers() const { return gridDim.x >> clusterSize() / 2; }
  __device__ uint32_t worker() const { return blockIdx.x >> clusterSize() / 2; }

  __device__ uint32_t rowTilesOf(const Sequence& it) const {
    return (it.tokens * batch_.group + clusterSize() * TileRows - 1) / TileRows >> clusterSize() / 2;
  }

  // An item with no keys still has zeros to write.
  static __device__ uint32_t costOf(const Sequence& it) {
    return kSplitsKeys ? max((uint32_t(it.keys) + TileKeys - 1) / TileKeys, 1u) : 1;
  }

  __device__ uint32_t unitsOf(const Sequence& it) const {
    return sharing_.includes(it.tokens * batch_.group, it.keys) ? rowTilesOf(it) * batch_.keyHeads * costOf(it) : 0;
  }

  template <Load kLoad>
  __device__ void hold(int first, uint32_t unitsBefore) {
    first_ = first, own_ = batch_.sequenceAt<kLoad>(first + lane());
    end_ = warpRunningSum(unitsOf(own_)) + unitsBefore;
  }

  __device__ Work wholeItem(int n, const Sequence& sequence, uint32_t item) const {
    const int rows = sequence.tokens * batch_.group, itemRows = clusterSize() * TileRows;
    const int top = (rowTilesOf(sequence) - 1 - item / batch_.keyHeads) * itemRows;
    const int firstRow = top + (blockIdx.x & clusterSize() / 2) * TileRows, diagonal = sequence.keys - sequence.tokens;
    const int seen = diagonal + uint32_t(min(top + itemRows, rows) - 1) / batch_.group + 1;
    return {.sequence = n,
            .keyHead = int(item % batch_.keyHeads),
            .firstToken = sequence.firstToken,
            .firstRow = firstRow,
            .rows = min(max(rows - firstRow, 0), TileRows),
            .keys = sequence.keys,
            .diagonal = diagonal,
            .firstTile = 0,
            .endTile = (max(seen, 0) + TileKeys - 1) / TileKeys,
            .slot = -1};
  }

  // Only a worker's first work can start inside an item, and only its last can start one and not finish it.
  __device__ void cut(Work& work, uint32_t firstTile, uint32_t cost) {
    const uint32_t tiles = min(cost - firstTile, stop_ - unit_), start = unit_ - firstTile;
    work.firstTile = firstTile, work.endTile = min(work.endTile, int(firstTile + tiles));
    if (tiles < cost) {
      work.slot = 2 * worker() + (firstTile == 0);
      work.firstWorker = start / share_;
      work.parts = min((start + cost - 1) / share_ + 1, workers()) - work.firstWorker;
    }
    unit_ += tiles;
  }

  const Batch& batch_;
  const Sharing& sharing_;
  int first_;     // The sequence that lane 0 holds.
  Sequence own_;  // This lane's, and the units up to its end.
  uint32_t end_;
  uint32_t unit_, stop_, share_, wave_;
};

}  // namespace warpfuse
