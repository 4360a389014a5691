// The parameters that every form of the recurrence shares, and a token's way from them into shared memory.
#pragma once
#include <warpfuse/ptx/cache.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/warp.cuh>

#include "sequences.cuh"
#include "softplus.cuh"

namespace warpfuse {

constexpr int kMostThreads = 256;
constexpr int kMostBlockValues = 128;

// One block takes `blockValues` value columns of one head of one sequence.
struct Place {
  int sequence, head, part, firstValue;
};

// Blocks call states into L2 ahead of time, each a dense share of one head, whatever the layout.
struct Prefetch {
  uint32_t firstWave;             // Blocks that may start while the previous kernel runs, and fetch for themselves.
  uint32_t ahead;                 // Every block fetches for the one this far on, unless that is 0.
  uint32_t stateBytes, logBytes;  // Of a share; 0 where it is not dense.
  int32_t itemBytes;
  bool isEarly;  // Whether the first wave fetches before that kernel ends. It does no good while DRAM is busy.
  WARPFUSE_FIELDS(firstWave, ahead, stateBytes, logBytes, itemBytes, isEarly)
};

struct Params {
  Sequences sequences;
  FloatView<3> q, k, v, out;  // [tokens, heads, size], 16-bit
  FloatView<2> a, b;          // [tokens, heads]
  FloatView<1> aLog, dtBias;  // [heads]
  View<void, 4> state;        // [pool, heads, keys, values]
  View<float, 5> log;         // See deferred.cu.
  bool isLogDense;
  uint32_t logSteps;
  Divisor heads, headsPerKey, blocksPerHead;
  int32_t keys, values, blockValues;
  float scale;
  Prefetch prefetch;
  PromptFaults faults;  // Of a prefill alone.
  WARPFUSE_FIELDS(sequences, q, k, v, out, a, b, aLog, dtBias, state, log, isLogDense, logSteps, heads, headsPerKey,
                  blocksPerHead, keys, values, blockValues, scale, prefetch, faults)

  __device__ Place place(uint32_t ahead = 0) const {
    const auto [pair, part] = blocksPerHead.divide(blockIdx.x - sequences.sweepers + ahead);
    const auto [sequence, head] = heads.divide(uint32_t(pair));
    return {int(sequence), int(head), int(part), int(part) * blockValues};
  }

  // Only the last warp looks, and for the others it is not valid.
  template <Load kLoad>
  __device__ Start startToPrefetch(const Place& of) const {
    bool looks = threadIdx.x >= blockDim.x - 32 && prefetch.stateBytes > 0 && uint32_t(of.sequence) < sequences.batch;
    return sequences.startOf(looks ? sequences.draftOf<kLoad>(of.sequence) : Draft{-1});
  }

  __device__ void prefetchShare(const Place& of, const Start& start) const {
    if (!start.isValid || threadIdx.x % 32 != 0) return;
    auto* head =
        static_cast<const char*>(state.data) + offsetOf(state.strides, start.slot, of.head) * prefetch.itemBytes;
    ptx::prefetchToL2(head + of.part * prefetch.stateBytes, prefetch.stateBytes);
    if (prefetch.logBytes > 0) ptx::prefetchToL2(log.at(start.slot, of.head, of.part), prefetch.logBytes);
  }

  // Before `enterGrid` the indices may be stale, which costs no more than a wasted fetch.
  __device__ void prefetchAndEnterGrid(const Place& own) const {
    const Start guess =
        blockIdx.x - sequences.sweepers < prefetch.firstWave ? startToPrefetch<Load::Early>(own) : Start{};
    if (prefetch.isEarly) prefetchShare(own, guess);
    ptx::enterGrid();
    if (!prefetch.isEarly) prefetchShare(own, guess);
  }

  __device__ void prefetchForLaterBlock() const {
    if (prefetch.ahead == 0 || blockIdx.x - sequences.sweepers + prefetch.ahead < prefetch.firstWave) return;
    const Place later = place(prefetch.ahead);
    prefetchShare(later, startToPrefetch<Load::Usual>(later));
  }

  // True in a sweeper, whose work is then done.
  __device__ bool sweep() const {
    if (blockIdx.x >= sequences.sweepers) return false;
    sequences.sweep([&](int64_t row) {
      for (int i = 4 * threadIdx.x; i < int(heads.value) * values; i += 4 * blockDim.x) {
        *reinterpret_cast<uint2*>(out.at(row, i / values) + i % values) = {};
      }
    });
    return true;
  }
};

// All that the recurrence needs of one token. Keys beyond the head's size are zero.
template <int Keys>
struct alignas(16) Token {
  float key[Keys], query[Keys], values[kMostBlockValues];
  float decay, beta;
};

// A token in one warp's registers. Loading and finishing are apart, so that other loads can go between them.
template <int Keys>
struct RawToken {
  uint2 q[Keys / 128] = {}, k[Keys / 128] = {}, v = {};
  RawFloat a, b, aLog, dtBias;

  __device__ RawToken(const Params& p, const Place& place, int64_t row) {
    const int column = threadIdx.x % 32 * 4, keyHead = p.headsPerKey.divide(uint32_t(place.head)).quotient;
    auto load = [](const uint16_t* four) { return *reinterpret_cast<const uint2*>(four); };
#pragma unroll
    for (int i = 0; i < Keys / 128; ++i) {
      if (128 * i + column >= p.keys) continue;
      q[i] = load(p.q.data + offsetOf(p.q.strides, row, keyHead) + 128 * i + column);
      k[i] = load(p.k.data + offsetOf(p.k.strides, row, keyHead) + 128 * i + column);
    }
    if (column < p.blockValues && place.firstValue + column < p.values) {
      v = load(p.v.data + offsetOf(p.v.strides, row, place.head) + place.firstValue + column);
    }
    a = p.a.load(row, place.head);
    b = p.b.load(row, place.head);
    aLog = p.aLog.load(place.head);
    dtBias = p.dtBias.load(place.head);
  }

  static __device__ void normalise(float* target, DType dtype, const uint2 (&raw)[Keys / 128], float scale) {
    float4 x[Keys / 128];
    float squares = 0;
#pragma unroll
    for (int i = 0; i < Keys / 128; ++i) {
      x[i] = unpackFour(dtype, raw[i]);
      squares = fmaf(x[i].w, x[i].w, fmaf(x[i].z, x[i].z, fmaf(x[i].y, x[i].y, fmaf(x[i].x, x[i].x, squares))));
    }
    float factor = __fmul_rn(rsqrtf(__fadd_rn(warpSum(squares), 1e-6f)), scale);
#pragma unroll
    for (int i = 0; i < Keys / 128; ++i) {
      reinterpret_cast<float4*>(target)[32 * i + threadIdx.x % 32] = {x[i].x * factor, x[i].y * factor, x[i].z * factor,
                                                                      x[i].w * factor};
    }
  }

  __device__ void finish(const Params& p, Token<Keys>& token) const {
    normalise(token.key, p.q.dtype, k, 1.0f);
    normalise(token.query, p.q.dtype, q, p.scale);
    reinterpret_cast<float4*>(token.values)[threadIdx.x % 32] = unpackFour(p.q.dtype, v);
    const float gate = softplus(__fadd_rn(p.a.widen(a), p.dtBias.widen(dtBias)));
    float decay = expf(-__fmul_rn(expf(p.aLog.widen(aLog)), gate)),
          beta = __frcp_rn(__fadd_rn(1.0f, expf(-p.b.widen(b))));
    if (threadIdx.x % 32 == 0) token.decay = decay, token.beta = beta;
  }
};

// Fills `tokens` from index `from` on, a warp for each. A barrier must follow.
template <int Keys>
__device__ void stageTokens(const Params& p, const Place& place, Rows rows, Token<Keys>* tokens, int from) {
#pragma unroll 1
  for (int t = from + threadIdx.x / 32; t < rows.count; t += blockDim.x / 32) {
    RawToken<Keys>(p, place, rows.first + t).finish(p, tokens[t]);
  }
}

// Each warp's first token, loaded before the slot is known: small batches are bound by the chain of latencies.
template <int Keys>
struct EarlyToken {
  RawToken<Keys> raw;

  __device__ EarlyToken(const Params& p, const Place& place, Rows rows)
      : raw(p, place, rows.first + min(int(threadIdx.x / 32), rows.count - 1)) {}

  __device__ void stageAll(const Params& p, const Place& place, Rows rows, Token<Keys>* tokens) const {
    if (threadIdx.x / 32 < rows.count) raw.finish(p, tokens[threadIdx.x / 32]);
    stageTokens(p, place, rows, tokens, blockDim.x / 32);
  }
};

}  // namespace warpfuse
