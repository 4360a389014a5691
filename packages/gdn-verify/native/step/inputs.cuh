// The new tokens' way into shared memory: the convolution, the gates, and the products of keys and queries.
#pragma once
#include "../conv.cuh"
#include "../softplus.cuh"
#include "state.cuh"

namespace warpfuse::step {

constexpr int kConvWarps = 2 * kParts;

// Two neighbouring channels' filters, as they are stored.
struct RawFilters {
  uint4 weights[2];
  RawFloat biases[2];

  __device__ Filter<kTaps> widen(const auto& p, int i) const {
    const uint2 pairs = i == 0 ? uint2{weights[0].x, weights[0].y} : uint2{weights[0].z, weights[0].w};
    const float4 four = p.filters.dtype == DType::Float32 ? reinterpret_cast<const float4&>(weights[i])
                                                          : unpackFour(p.filters.dtype, pairs);
    return {{four.x, four.y, four.z, four.w}, p.filterBias.widen(biases[i])};
  }
};

// The half of the head's query, key or value that one of the first warps takes. It computes two channels in each lane,
// and copies eight in each, four rows at a time.
struct Channels {
  int part, head;
  int first, size;  // Within the head.
  int origin;       // The convolution's channel at which the head starts.

  __device__ Channels(const auto& p, const Place& place, int warp)
      : part(warp / 2),
        head(part == kValue ? place.head : place.keyHead),
        first(warp % 2 * (kHead / 2)),
        size(part == kValue ? p.values() : p.keys()),
        origin(part * p.keyHeads * p.keys() + head * size) {}

  __device__ int computed() const { return first + 2 * lane(); }
  __device__ int copied() const { return first + lane() % 8 * 8; }

  __device__ uint4* historyAt(int row, Shared& shared) const {
    return reinterpret_cast<uint4*>(&shared.history[row][part][copied() / 2]);
  }

  // It does not wait for memory.
  __device__ RawFilters loadFilters(const auto& p) const {
    RawFilters raw = {};
    if (!p.window.data || part >= kParts || computed() >= size) return raw;
    const int channel = origin + computed();
    const auto* first = reinterpret_cast<const uint4*>(p.filters.at(kTaps * channel));
    raw.weights[0] = first[0];
    if (p.filters.dtype == DType::Float32) raw.weights[1] = first[1];
    for (int i = 0; i < 2 && p.filterBias.data; ++i) raw.biases[i] = p.filterBias.load(channel + i);
    return raw;
  }

  // A wait for copies must follow.
  __device__ void fetch(const auto& p, const Place& place, Shared& shared) const {
    const auto& inputs = part == kQuery ? p.q : part == kKey ? p.k : p.v;
    const int row = lane() / 8;
    if (p.window.data && row < kTaps - 1) {
      const auto column = p.windowAt(place.slot, place.accepted - 1 + row);
      (column + (origin + copied())).fetch(historyAt(row, shared), copied() < size);
    }
    for (int i = 0; i < kTokens; i += 4) {
      const int t = row + i;
      ptx::copyOrClearAsync(historyAt(kTaps - 1 + t, shared), inputs.at(place.firstRow + t, head) + copied(),
                            t < place.count && copied() < size);
    }
  }

  // Two tokens at a time, once the warp's copies have landed.
  __device__ void convolve(const auto& p, const RawFilters& raw, int count, Shared& shared) const {
    const Filter<kTaps> filters[] = {raw.widen(p, 0), raw.widen(p, 1)};
    const int pair = computed() / 2, target = part == kValue ? pair : keyOrder(pair);
#pragma unroll 1
    for (int t = 0; t < count; t += 2) {
      auto input = [&](int i) { return shared.history[t + i][part][pair]; };
      uint2 results = {input(kTaps - 1), input(kTaps)};
      if (p.window.data) {
        float x[4];
        for (int i = 0; i < 4; ++i) {
          float window[kTaps];
          for (int tap = 0; tap < kTaps; ++tap) {
            const float2 both = unpackPair<bfloat16>(input(i / 2 + tap));
            window[tap] = i % 2 ? both.y : both.x;
          }
          x[i] = ptx::silu(filters[i % 2].sumOf(window, 0));
        }
        results = {packPair<bfloat16>(x[0], x[1]), packPair<bfloat16>(x[2], x[3])};
      }
      shared.vectors[part][t][target] = results.x;
      shared.vectors[part][t + 1][target] = results.y;
    }
  }

  // Leaves the window as convVerify does. Past the `drafted` tokens of the last step it is zero already.
  __device__ void storeWindow(const auto& p, int slot, int count, int drafted, Shared& shared) const {
    if (copied() >= size || (part != kValue && !shared.isLastReader)) return;
    const int columns = kTaps - 2 + min(max(count, drafted), p.sequences.width);
#pragma unroll 1
    for (int column = lane() / 8; column < columns; column += 4)
      (p.windowAt(slot, column) + (origin + copied())).store(*historyAt(1 + column, shared));
  }
};

// The head's b and a, as `hidden @ baWeight^T`, by the `warps` warps after the block's usual ones. Each leaves its
// share of the sums, and a barrier must follow.
__device__ void projectGates(const auto& p, const Place& place, int warps, Shared& shared) {
  constexpr int kInFlight = 10;
  const int stride = 32 * warps;
  const int row = lane() / 4, warp = threadIdx.x / 32 - kWarps;
  const uint16_t* hidden = p.hidden.at(place.firstRow + row);
  const uint16_t* weights = p.baWeight.at(row * int(p.heads.value) + place.head);
  const int hiddenEnd = row < place.count ? p.depth : 0, weightsEnd = row < 2 ? p.depth : 0;
  float sums[4] = {};
#pragma unroll 1
  for (int first = 32 * warp; first < p.depth; first += kInFlight * stride) {
    uint4 xs[kInFlight], ws[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int at = first + i * stride + lane() % 4 * 8;
      xs[i] = at < hiddenEnd ? *reinterpret_cast<const uint4*>(hidden + at) : uint4{};
      ws[i] = at < weightsEnd ? *reinterpret_cast<const uint4*>(weights + at) : uint4{};
    }
    // The weights' four words are the whole operand. Rows 0 and 1 multiply two of them, and rows 8 and 9 the others.
    float upper[4] = {}, lower[4] = {};
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const uint32_t words[] = {ws[i].x, ws[i].y, ws[i].z, ws[i].w};
      ptx::multiply<bfloat16>(upper, words, xs[i].x, xs[i].z);
      ptx::multiply<bfloat16>(lower, words, xs[i].y, xs[i].w);
    }
    for (int i = 0; i < 2; ++i) sums[i] += upper[i] + lower[2 + i];
  }
  if (row < 2) *reinterpret_cast<float2*>(&shared.partialGates[warp][row][lane() % 4 * 2]) = {sums[0], sums[1]};
}

// By one warp, a token in each lane. `gateOf(which)` gives its b, or its a.
__device__ void stageGates(const auto& p, const Place& place, Shared& shared, auto gateOf) {
  if (lane() >= place.count) return;
  const float aLog = p.aLog(place.head), dtBias = p.dtBias(place.head), b = gateOf(0), a = gateOf(1);
  shared.decays[lane()] = expf(-expf(aLog) * softplus(a + dtBias));
  shared.betas[lane()] = ptx::sigmoid(b);
}

// By one warp: fills `shared.overlaps` and `shared.factors`.
__device__ void multiplyVectors(const auto& p, Shared& shared) {
  float sums[8] = {};  // Rows are the queries and then the keys, and so are columns.
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    uint32_t vectors[4];
    loadVectors(vectors, shared, group);
    const uint32_t rows[] = {vectors[0], vectors[2], vectors[1], vectors[3]};
    ptx::multiplyTwo<bfloat16>(sums, rows, vectors);
  }
  const int j = lane() / 4, t = lane() % 4 * 2;
  *reinterpret_cast<float2*>(&shared.overlaps[kQuery][j][t]) = {sums[2], sums[3]};
  *reinterpret_cast<float2*>(&shared.overlaps[kKey][j][t]) = {sums[6], sums[7]};
  if (t != (j & ~1)) return;
  shared.factors[kQuery][j] = rsqrtf((j % 2 ? sums[1] : sums[0]) + 1e-6f) * p.scale;
  shared.factors[kKey][j] = rsqrtf((j % 2 ? sums[7] : sums[6]) + 1e-6f);
}

}  // namespace warpfuse::step
