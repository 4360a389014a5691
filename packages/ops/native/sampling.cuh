// One row of `sample`: its settings, its scores after mask, bias and penalties, their order, and their noise.
#pragma once
#include <warpfuse/block.cuh>
#include <warpfuse/fault.cuh>
#include <warpfuse/ptx/math.cuh>
#include <warpfuse/view.cuh>

#include <cfloat>

namespace warpfuse {

constexpr int32_t kInPrompt = 1 << 30;  // In an entry of `counts`, above the number of times it was generated.
constexpr int kTokensPerLane = 8, kGroupTokens = 32 * kTokensPerLane;

// A score above a token. The larger key has the higher score or, with equal scores, the lower token. 0 is no token.
using Key = uint64_t;

__device__ inline Key keyOf(float score, int token) {
  const uint32_t bits = __float_as_uint(__fadd_rn(score, 0.0f));  // The sum makes -0 into 0.
  return Key(bits ^ (int32_t(bits) >> 31 | 0x80000000u)) << 32 | ~uint32_t(token);
}

__device__ inline float scoreOf(Key key) {
  const uint32_t bits = key >> 32;
  return __uint_as_float(bits ^ (int32_t(~bits) >> 31 | 0x80000000u));
}

__device__ inline int tokenOf(Key key) { return ~uint32_t(key); }

__device__ inline Key largestInWarp(Key key) {
  const uint32_t high = __reduce_max_sync(~0u, uint32_t(key >> 32));
  return Key(high) << 32 | __reduce_max_sync(~0u, key >> 32 == high ? uint32_t(key) : 0);
}

__device__ inline Key largestInBlock(Key key) {
  __syncthreads();
  return blockReduce(key, [](Key it) { return largestInWarp(it); });
}

// Probabilities in units of 2^-40 of the likeliest token's. Integers give the same sum in any order.
using Mass = uint64_t;

__device__ inline Mass massOf(float weight) { return __float2ull_rn(weight * 0x1p40f); }

// What the first kernel learns about a group of tokens.
struct alignas(8) Summary {
  Key top;
  Key luckiest;  // By noisy score. Only where neither greed nor top-k makes it needless.
  float weight;  // The sum of its weights, with 1 for its own top. The same.
};

struct SampleParams {
  View<const void, 2> logits;
  View<const float, 2> settings;
  View<const uint64_t, 1> seeds;
  View<const int32_t, 1> positions, slots;
  View<int32_t, 2> counts;  // May be null, with `slots`.
  View<const int32_t, 2> drafts;
  View<const float, 2> biases;    // Dense rows. May be null, with `biasRows`.
  View<const uint32_t, 2> masks;  // Dense rows. May be null, with `maskRows`.
  View<const int32_t, 1> biasRows, maskRows;
  View<int32_t, 1> out;
  Summary* summaries;  // [rows, groups]
  int32_t vocabulary, groups, slotCount, biasCount, maskCount;
  int32_t width, pending;  // A sequence's rows, and its drafts.
  int32_t isCounting;
  FaultFlag pastEnd;
  WARPFUSE_FIELDS(logits, settings, seeds, positions, slots, counts, drafts, biases, masks, biasRows, maskRows, out,
                  summaries, vocabulary, groups, slotCount, biasCount, maskCount, width, pending, isCounting, pastEnd)

  __device__ void reportFaults(int row) const {
    auto isPast = [](View<const int32_t, 1> list, int at, int size) { return list.data && *list.at(at) >= size; };
    pastEnd.raiseIf(isPast(slots, row / width, slotCount) || isPast(biasRows, row / width, biasCount) ||
                    isPast(maskRows, row, maskCount));
  }
};

// In the order of samplingSettings.ts.
struct alignas(16) Settings {
  float temperature, topK, topP, minP, presence, frequency, repetition;
};

// Standard Gumbel numbers from a hash of the seed, the position and the token, as in gumbelNoise.ts.
class Noise {
 public:
  __device__ Noise(uint64_t seed, uint32_t position) {
    constexpr uint32_t kGoldenRatio = 0x9e3779b9;
    const uint32_t low = mix(uint32_t(seed) + kGoldenRatio), high = mix(uint32_t(seed >> 32) + low + kGoldenRatio);
    first_ = mix(low ^ mix(position + high));
    second_ = mix(high + first_);
  }

  // Large values come from small uniform numbers, which FP32 holds finely, so the tail that wins is not cut off.
  __device__ float operator()(uint32_t token) const {
    const float uniform = fminf((float(mix(mix(token + first_) ^ second_)) + 0.5f) * 0x1p-32f, 1 - 0x1p-24f);
    return -__logf(-log1pf(-uniform));
  }

 private:
  __device__ static uint32_t mix(uint32_t word) {
    word = (word ^ word >> 16) * 0x85ebca6bu;
    word = (word ^ word >> 13) * 0xc2b2ae35u;
    return word ^ word >> 16;
  }

  uint32_t first_, second_;
};

// What comes ahead of the penalties in one row. Either may be null.
struct Adjustment {
  const float* bias;
  const uint32_t* mask;

  __device__ static Adjustment of(const SampleParams& p, int row) {
    const int biasRow = p.biasRows.data ? *p.biasRows.at(row / p.width) : -1;
    const int maskRow = p.maskRows.data ? *p.maskRows.at(row) : -1;
    return {biasRow >= 0 && biasRow < p.biasCount ? p.biases.at(biasRow) : nullptr,
            maskRow >= 0 && maskRow < p.maskCount ? p.masks.at(maskRow) : nullptr};
  }

  // A logit with its bias, or -Inf if the mask forbids its token.
  __device__ float operator()(float logit, int token) const {
    if (bias) logit = __fadd_rn(logit, bias[token]);
    return !mask || (mask[token >> 5] >> (token & 31) & 1) ? logit : -INFINITY;
  }
};

// Both kernels compute scores from the logits, with explicit roundings so that they agree.
template <class T>
struct LogitRow {
  const SampleParams& p;
  const Adjustment& adjust;
  const T* logits;
  int sequence, pending;  // The drafts that come before this row.
  Settings settings;
  Noise noise;
  int32_t* counts = nullptr;
  float log2PerScore;

  __device__ LogitRow(const SampleParams& params, int row, const Adjustment& adjustment)
      : p(params),
        adjust(adjustment),
        logits(logitsOf(params, row)),
        sequence(row / p.width),
        pending(p.pending - (p.width - 1 - row % p.width)),
        settings(*reinterpret_cast<const Settings*>(p.settings.at(sequence))),
        noise(*p.seeds.at(sequence), uint32_t(*p.positions.at(sequence)) + row % p.width) {
    const int slot = p.slots.data ? *p.slots.at(sequence) : -1;
    if (slot >= 0 && slot < p.slotCount) counts = p.counts.at(slot);
    log2PerScore = 1.442695041f * ptx::reciprocalApproximate(settings.temperature);
  }

  __device__ static const T* logitsOf(const SampleParams& p, int row) {
    return static_cast<const T*>(p.logits.data) + row * p.logits.strides[0];
  }

  __device__ bool isGreedy() const { return !(settings.temperature >= 1e-20f); }
  __device__ bool hasTopK() const { return settings.topK >= 1 && settings.topK < p.vocabulary; }

  __device__ int entryAt(int token) const {
    const bool hasPenalties = settings.presence != 0 || settings.frequency != 0 || settings.repetition != 1;
    if (!counts || !hasPenalties || token >= p.vocabulary) return 0;
    int entry = counts[token * p.counts.strides[1]];
#pragma unroll 1
    for (int i = 0; i < pending; ++i) entry += *p.drafts.at(sequence, i) == token;
    return entry;
  }

  // Never NaN or +Inf.
  __device__ float score(float logit, int entry) const {
    if (entry != 0) {
      const int count = entry & (kInPrompt - 1);
      logit = logit > 0 ? __fdiv_rn(logit, settings.repetition) : __fmul_rn(logit, settings.repetition);
      if (count > 0) logit = __fsub_rn(logit, __fadd_rn(__fmul_rn(settings.frequency, count), settings.presence));
    }
    return isnan(logit) ? -INFINITY : fminf(logit, FLT_MAX);
  }

  __device__ Key keyAt(int token) const { return keyOf(score(adjust(logits[token], token), entryAt(token)), token); }

  // A token's probability over that of a finite `top`.
  __device__ float weight(Key key, Key top) const {
    return ptx::exp2Approximate((scoreOf(key) - scoreOf(top)) * log2PerScore);
  }

  __device__ Key noisy(Key key) const {
    return keyOf(fmaf(settings.temperature, noise(tokenOf(key)), scoreOf(key)), tokenOf(key));
  }
};

// The counts that a lane reads ahead of its scores. `choose` spills on sm_120 if it reads any, and elsewhere if none.
#if __CUDA_ARCH__ >= 1200
constexpr int kEarlyEntries = 0;
#else
constexpr int kEarlyEntries = kTokensPerLane;
#endif

// A lane's share of a group's logits. Single values, side by side in a warp, need no alignment.
template <class T>
struct GroupShare {
  int first;
  T logits[kTokensPerLane];

  __device__ GroupShare(const T* row, int group, int vocabulary) : first(group * kGroupTokens + threadIdx.x % 32) {
#pragma unroll
    for (int i = 0; i < kTokensPerLane; ++i) logits[i] = row[min(first + 32 * i, vocabulary - 1)];
  }

  __device__ void toKeys(const LogitRow<T>& row, Key (&keys)[kTokensPerLane]) const {
    int entries[kTokensPerLane];
#pragma unroll
    for (int i = 0; i < kEarlyEntries; ++i) entries[i] = row.entryAt(first + 32 * i);
    float values[kTokensPerLane];
#pragma unroll
    for (int i = 0; i < kTokensPerLane; ++i) values[i] = logits[i];
    if (row.adjust.bias || row.adjust.mask) {
#pragma unroll
      for (int i = 0; i < kTokensPerLane; ++i) {
        if (first + 32 * i < row.p.vocabulary) values[i] = row.adjust(values[i], first + 32 * i);
      }
    }
#pragma unroll
    for (int i = 0; i < kTokensPerLane; ++i) {
      const int token = first + 32 * i;
      keys[i] = token < row.p.vocabulary
                    ? keyOf(row.score(values[i], i < kEarlyEntries ? entries[i] : row.entryAt(token)), token)
                    : 0;
    }
  }
};

}  // namespace warpfuse
