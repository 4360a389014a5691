// From the state's products to the step's results: the delta rule's corrections, the new entries, and the gated norm.
#pragma once
#include <warpfuse/e4m3.cuh>
#include <warpfuse/ptx/math.cuh>

#include "block.cuh"

namespace warpfuse::step {

// The delta rule for one value column. A token changes the state by `key x update`, and so each later product with the
// state by `overlap * update`. The updates go to the entries from `first` on.
template <bool kIsDense>
__device__ void solveColumn(const auto& p, int column, int count, Run<float, kIsDense> first, Shared& shared) {
  float products[2][kTokens];
#pragma unroll
  for (int i = 0; i < 2 * kTokens; ++i) products[i % 2][i / 2] = shared.products[i % 2][i / 2][column];
#pragma unroll
  for (int j = 0; j < kTokens; ++j) {
    if (j >= count) break;
    bfloat16& value = reinterpret_cast<bfloat16*>(shared.vectors[kValue][j])[column];
    const float decay = shared.decays[j], factor = shared.factors[kKey][j];
    const float update = factor * shared.betas[j] * fmaf(-decay * factor, products[kKey][j], float(value));
#pragma unroll
    for (int t = j; t < kTokens; ++t) {
      for (int part : {kQuery, kKey})
        products[part][t] = fmaf(shared.overlaps[part][j][t], update, __fmul_rn(decay, products[part][t]));
    }
    first[j * p.entryFloats() + p.keys() / 2 + column] = update;
    value = bfloat16(products[kQuery][j] * shared.factors[kQuery][j]);
  }
}

// By 128 threads: the new entries but for their updates, and the header.
template <bool kIsDense>
__device__ void logKeys(const auto& p, const Log<kIsDense>& log, int settled, int count, const Shared& shared) {
  const int i = threadIdx.x % 128, t = i / 16, at = i % 16 * 4;
  if (t < count && 2 * at < p.keys())
    (log.entry(p, settled + t) + at).store(*reinterpret_cast<const uint4*>(shared.vectors[kKey][t] + at));
  if (i < count) log.header[settled + i] = shared.decays[i];
  if (i == kSettledAt || i == kDraftedAt) log.header[i] = i == kSettledAt ? settled : count;
}

// A wait for copies must follow.
__device__ void fetchGates(const auto& p, const Place& place, Shared& shared) {
  const int t = threadIdx.x / 16, at = threadIdx.x % 16 * 8;
  if (!p.gate.data || t >= place.count) return;
  ptx::copyOrClearAsync(&shared.gates[t][at / 4], p.gate.at(place.firstRow + t, place.head) + at, at < p.values());
}

// By one warp.
__device__ void stageNormWeights(const auto& p, Shared& shared) {
  if (p.gate.data) shared.normWeights[lane()] = 4 * lane() < p.values() ? p.normWeight.loadFour(4 * lane()) : float4{};
}

template <class T>
__device__ T* outputAt(const auto& p, int row, int column) {
  return static_cast<T*>(p.out.data) + p.out.offset(row) + column;
}

// By one warp: token t's output, with four values in each lane.
__device__ void storeOutput(const auto& p, int head, int row, int t, const Shared& shared) {
  const int column = head * p.values() + 4 * lane();
  float4 x = unpackFour(DType::Bfloat16, reinterpret_cast<const uint2*>(shared.vectors[kValue][t])[lane()]);
  if (p.gate.data) {
    const float squares = warpSum(fmaf(x.w, x.w, fmaf(x.z, x.z, fmaf(x.y, x.y, x.x * x.x))));
    const float factor = rsqrtf(__fdividef(squares, p.values()) + p.eps);
    const float4 gate = unpackFour(DType::Bfloat16, shared.gates[t][lane()]);
    const float4 weight = shared.normWeights[lane()];
    auto gated = [&](float x, float gate, float weight) { return x * factor * ptx::silu(gate) * weight; };
    x = {gated(x.x, gate.x, weight.x), gated(x.y, gate.y, weight.y), gated(x.z, gate.z, weight.z),
         gated(x.w, gate.w, weight.w)};
  }
  if (p.scales.data) {
    const uint32_t largest =
        max(max(magnitudeBits(x.x), magnitudeBits(x.y)), max(magnitudeBits(x.z), magnitudeBits(x.w)));
    const Fp8Scale scale(__reduce_max_sync(~0u, largest));
    *reinterpret_cast<uint32_t*>(outputAt<uint8_t>(p, row, column)) = scale.pack(x);
    if (lane() == 0) *p.scales.at(row, head) = scale.stored();
  } else if (4 * lane() < p.values()) {
    *reinterpret_cast<uint2*>(outputAt<bfloat16>(p, row, column)) = {packPair<bfloat16>(x.x, x.y),
                                                                     packPair<bfloat16>(x.z, x.w)};
  }
}

// By a whole block, for a row of padding.
__device__ void storeZeros(const auto& p, int row) {
  const int heads = p.heads.value, words = heads * p.values() / (p.scales.data ? 4 : 2);
  void* first = p.scales.data ? static_cast<void*>(outputAt<uint8_t>(p, row, 0)) : outputAt<bfloat16>(p, row, 0);
  for (int i = threadIdx.x; i < words; i += blockDim.x) static_cast<uint32_t*>(first)[i] = 0;
  for (int head = threadIdx.x; p.scales.data && head < heads; head += blockDim.x) *p.scales.at(row, head) = 0;
}

}  // namespace warpfuse::step
