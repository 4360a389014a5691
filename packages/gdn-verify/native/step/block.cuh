// What a block of gdnStep works on: one value head of one sequence. Its parameters, its log and its shared memory.
#pragma once
#include <warpfuse/ptx/mma.cuh>
#include <warpfuse/warp.cuh>

#include "../sequences.cuh"
#include "addresses.cuh"

namespace warpfuse::step {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / 32;
constexpr int kHead = 128;    // Smaller heads are padded with zeros.
constexpr int kTokens = 8;    // The most in a step: the columns of an MMA.
constexpr int kEntries = 16;  // Of a log: the depth of an MMA.
constexpr int kTaps = 4;

// A log's header has each entry's decay, and then two counts. Its entries are a raw key in BF16, in `keyOrder`, and an
// update in FP32, which is divided by the key's length.
constexpr int kHeaderFloats = 32;
constexpr int kSettledAt = kEntries;      // Entries that earlier steps accepted.
constexpr int kDraftedAt = kEntries + 1;  // Those of the last step, which follow them.

// A lane loads four neighbouring keys of the state, where an MMA gives it two pairs that lie eight apart. Sums over
// keys do not care, if the other operand follows. So this is where a key's or a query's pair number `pair` is stored.
__device__ inline int keyOrder(int pair) { return (pair & ~7) | (pair & 1) << 2 | (pair >> 1 & 3); }

__device__ inline int lane() { return threadIdx.x % 32; }

struct Place {
  int sequence, head, keyHead;
  int slot, accepted;  // The slot is negative for padding.
  int firstRow, count;
};

// With `kIsDense`, heads have the full size, and the last axis of each pool is dense and aligned.
template <bool kIsDense>
struct Params {
  Sequences sequences;
  NarrowView<void, 4> state;  // [pool, heads, values, keys]
  NarrowView<float, 3> log;   // [pool, heads, floats]
  Divisor heads, headsPerKey;
  int32_t keyHeads, keySize, valueSize;

  NarrowView<const uint16_t, 3> q, k, v;  // [tokens, heads, size]
  FloatView<2> a, b;                      // [tokens, heads]; null if they are projected here.
  FloatView<1> aLog, dtBias;              // [heads]
  float scale;

  NarrowView<const uint16_t, 2> hidden, baWeight;  // [tokens, depth] and [2 * heads, depth], or null.
  int32_t depth;

  NarrowView<uint16_t, 3> window;  // [pool, columns, channels]; null without the convolution.
  FloatView<1> filters;            // [channels * taps]
  FloatView<1> filterBias;         // [channels], or null
  uint32_t* readers;               // [batch, key heads]: the blocks that have read a key head's window.

  NarrowView<const uint16_t, 3> gate;  // [tokens, heads, values]; null without the norm.
  FloatView<1> normWeight;             // [values]
  float eps;

  NarrowView<void, 2> out;      // [tokens, heads * values]
  NarrowView<float, 2> scales;  // [tokens, heads]; null unless `out` is FP8.

  uint32_t firstWave;   // Blocks that may start while the previous kernel runs, and prefetch for themselves.
  uint32_t ahead;       // Every block prefetches for the one this far on, unless that is 0.
  uint32_t stateBytes;  // Of a head; 0 where it has gaps.
  WARPFUSE_FIELDS(sequences, state, log, heads, headsPerKey, keyHeads, keySize, valueSize, q, k, v, a, b, aLog, dtBias,
                  scale, hidden, baWeight, depth, window, filters, filterBias, readers, gate, normWeight, eps, out,
                  scales, firstWave, ahead, stateBytes)

  __device__ int keys() const { return kIsDense ? kHead : keySize; }
  __device__ int values() const { return kIsDense ? kHead : valueSize; }
  __device__ int entryFloats() const { return keys() / 2 + values(); }

  // Without what the indices on the device say.
  __device__ Place placeOf(uint32_t block) const {
    const auto [sequence, head] = heads.divide(block);
    return {int(sequence), int(head), int(headsPerKey.divide(uint32_t(head)).quotient), -1};
  }

  template <Load kLoad = Load::Usual>
  __device__ Place withSlot(Place place) const {
    if (uint32_t(place.sequence) >= uint32_t(sequences.batch)) return place;
    const Start start = sequences.startAt(sequences.slots.load<kLoad>(place.sequence, 0),
                                          sequences.accepted.load<kLoad>(place.sequence));
    place.slot = start.isValid ? start.slot : -1;
    place.accepted = start.accepted;
    return place;
  }

  __device__ Place withRows(Place place) const {
    const Rows rows = sequences.rowsOf(place.sequence);
    place.firstRow = rows.first;
    place.count = rows.count;
    return place;
  }

  template <class State>
  __device__ State* stateOf(int slot, int head) const {
    return static_cast<State*>(state.data) + state.offset(slot, head);
  }

  __device__ Run<uint16_t, kIsDense> windowAt(int slot, int column) const {
    return {window.at(slot, column), window.strides[2]};
  }
};

// Rows are padded so that ldmatrix, and an MMA's layout of FP32 values, meet no bank twice.
struct alignas(16) Entry {
  uint32_t key[kHead / 2];
  float update[kHead + 4];
};

enum Part { kQuery, kKey, kValue, kParts };

struct alignas(16) Shared {
  Entry entries[kEntries];
  uint32_t history[kTaps - 1 + kTokens][kParts][kHead / 2];  // The convolution's window, then its new inputs.
  uint32_t vectors[kParts][kTokens][kHead / 2 + 4];          // Its results. The outputs replace the values.
  uint2 gates[kTokens][kHead / 4];
  float4 normWeights[kHead / 4];
  float products[2][kTokens][kHead + 4];  // The state times each query, and each key.
  float overlaps[2][kTokens][kTokens];    // [j][t]: key j times query t, and times key t.
  float factors[2][kTokens];              // What normalises each query, and each key.
  float decays[kTokens], betas[kTokens];
  float partialGates[kWarps][2][kTokens];  // Each projecting warp's share of b, and of a.
  bool isLastReader;
};

// One head's log. Every warp reads the header for itself.
template <bool kIsDense>
struct Log {
  Run<float, kIsDense> header;
  float own;  // The header's float with this lane's number.

  __device__ Log(const Params<kIsDense>& p, const Place& place)
      : header{p.log.at(place.slot, place.head), p.log.strides[2]}, own(header[lane()]) {}

  __device__ int countAt(int at, int most) const { return min(max(int(__shfl_sync(~0u, own, at)), 0), most); }

  __device__ int drafted() const { return countAt(kDraftedAt, kTokens); }

  // The entries that count, now that the last step's are decided.
  __device__ int live(int accepted) const {
    return min(countAt(kSettledAt, kEntries) + min(drafted(), accepted), kEntries);
  }

  __device__ auto entry(const auto& p, int i) const { return header + kHeaderFloats + i * p.entryFloats(); }

  // The others become zeros, because a rejected draft may hold anything. A wait for copies must follow.
  __device__ void fetch(const auto& p, int live, Shared& shared) const {
    const int i = threadIdx.x / 16, at = threadIdx.x % 16 * 4;
    const auto from = entry(p, i) + at;
    Entry& to = shared.entries[i];
    from.fetch(to.key + at, i < live && 2 * at < p.keys());
    for (int half = 0; half < kHead; half += kHead / 2)
      (from + (p.keys() / 2 + half)).fetch(to.update + half + at, i < live && half + at < p.values());
  }
};

}  // namespace warpfuse::step
