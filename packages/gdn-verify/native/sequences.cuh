// Which rows and which slot each sequence has. They are read from the device, so every one is guarded.
#pragma once
#include <warpfuse/any_view.cuh>
#include <warpfuse/fault.cuh>

namespace warpfuse {

struct Rows {
  int64_t first;
  int count;  // 0 if the bounds leave the tensor, or hold too many rows.

  // Bit i says whether row `top + i` is one of these. `span` is below 32.
  __device__ uint32_t maskFrom(int64_t top, int span) const {
    const int64_t from = max(first - top, int64_t(0)), to = min(first + count - top, int64_t(span));
    return from < to ? (1u << to) - (1u << from) : 0;
  }
};

struct Start {
  int64_t slot;
  int accepted;
  bool isValid;
};

// A sequence's indices, spread over a warp.
struct Draft {
  int64_t laneSlot, accepted;

  __device__ int64_t slotOf(int token) const { return __shfl_sync(~0u, laneSlot, token); }
};

struct Sequences {
  IndexView<2> slots;      // [batch, width]; the stride is 0 where a sequence has one slot.
  IndexView<1> accepted;   // Null in a prefill.
  IndexView<1> cuSeqlens;  // Null if every sequence has `fixedLength` rows.
  int64_t tokens, pool;
  int32_t batch, width, fixedLength, leastAccepted;
  uint32_t sweepers;  // The grid's first blocks, which zero the rows that no live sequence writes.
  WARPFUSE_FIELDS(slots, accepted, cuSeqlens, tokens, pool, batch, width, fixedLength, leastAccepted, sweepers)

  static constexpr int kRowsPerSweeper = 8;

  __device__ bool isInPool(int64_t slot) const { return uint64_t(slot) < uint64_t(pool); }

  __device__ Rows rowsOf(int n) const {
    if (!cuSeqlens.data) return {int64_t(n) * fixedLength, fixedLength};
    int64_t first = cuSeqlens(n), end = cuSeqlens(n + 1);
    bool fits = 0 <= first && first < end && end <= tokens && end - first <= width;
    return {fits ? first : 0, fits ? int(end - first) : 0};
  }

  __device__ int64_t acceptedOf(int n) const { return accepted.data ? accepted(n) : 1; }

  __device__ bool isAcceptable(int64_t count) const { return leastAccepted <= count && count <= width; }

  __device__ Start startAt(int64_t slot, int64_t count) const {
    return {slot, int(count), isAcceptable(count) && isInPool(slot)};
  }

  __device__ Start startOf(int n) const {
    int64_t count = acceptedOf(n);
    bool choosesSlot = slots.strides[1] != 0 && isAcceptable(count);
    return startAt(choosesSlot ? slots(n, count - 1) : slots(n, 0), count);
  }

  // None for padding.
  __device__ Rows liveRowsOf(int n) const {
    const Rows rows = rowsOf(n);
    return {rows.first, startOf(n).isValid ? rows.count : 0};
  }

  // For a whole warp. Lane t loads token t's slot, so the start costs a shuffle and not a second trip to memory.
  template <Load kLoad = Load::Usual>
  __device__ Draft draftOf(int n) const {
    return {slots.load<kLoad>(n, min(int(threadIdx.x % 32), width - 1)), accepted.load<kLoad>(n)};
  }

  __device__ Start startOf(const Draft& draft) const {
    return startAt(draft.slotOf(draft.accepted - 1), draft.accepted);
  }

  // Each row is settled by looking at every sequence, so bounds in any order cannot make a zero race with a result.
  // `zero(row)` is called by all of the block.
  template <class Zero>
  __device__ void sweep(Zero zero) const {
    const int64_t top = int64_t(blockIdx.x) * kRowsPerSweeper;
    uint32_t written = 0;
    for (int n = threadIdx.x; n < batch; n += blockDim.x) {
      const uint32_t mask = rowsOf(n).maskFrom(top, kRowsPerSweeper);
      if (mask != 0 && startOf(n).isValid) written |= mask;
    }
#pragma unroll 1
    for (int i = 0; i < kRowsPerSweeper && top + i < tokens; ++i) {
      if (!__syncthreads_or(written >> i & 1)) zero(top + i);
    }
  }
};

// The state after a prompt's first `tokens`, which also goes to `slot`.
struct Kept {
  int tokens;  // 0 if nothing is kept.
  int64_t slot;
};

struct Keeping {
  IndexView<1> after, slots;  // Both null, or neither.
  WARPFUSE_FIELDS(after, slots)

  __device__ Kept of(const Sequences& sequences, int n, const Rows& rows) const {
    if (!after.data) return {};
    const int64_t tokens = after(n), slot = slots(n);
    return {0 < tokens && tokens <= rows.count && sequences.isInPool(slot) ? int(tokens) : 0, slot};
  }

  __device__ bool isAskedBy(int n) const { return slots.data && slots(n) >= 0; }
};

// What a prefill reports. Its padding is marked by a negative slot or by no tokens, and any other is a mistake.
struct PromptFaults {
  FaultFlag badIndex, uncommitted;
  FloatView<1> drafted;  // [pool]: not zero for a slot whose log holds drafts. Null if there is no log.
  WARPFUSE_FIELDS(badIndex, uncommitted, drafted)

  // For a sequence that is not live.
  __device__ void checkPadding(const Sequences& sequences, int n) const {
    badIndex.raiseIf(sequences.slots(n, 0) >= 0 && sequences.cuSeqlens(n) != sequences.cuSeqlens(n + 1));
  }

  // For one whole block.
  __device__ void checkAll(const Sequences& sequences, const Keeping& keeping) const {
#pragma unroll 1
    for (int n = threadIdx.x; n < sequences.batch; n += blockDim.x) {
      const Rows rows = sequences.liveRowsOf(n);
      if (rows.count == 0) {
        checkPadding(sequences, n);
        continue;
      }
      badIndex.raiseIf(keeping.isAskedBy(n) && keeping.of(sequences, n, rows).tokens == 0);
      uncommitted.raiseIf(drafted.data && drafted(sequences.slots(n, 0)) != 0);
    }
  }
};

}  // namespace warpfuse
