// A head's state in a block's registers, and its two products on tensor cores.
//
// Keys and queries are BF16, and enter unnormalised, so they are exact. An FP32 operand enters as the sum of three
// BF16 numbers, which is exact too. So only the FP32 sums round.
#pragma once
#include "block.cuh"

namespace warpfuse::step {

// An MMA's first operand, 16 x 16, with the largest piece first.
struct Pieces {
  uint32_t pairs[3][4];

  __device__ void set(int at, float first, float second) {
    auto rest = [](float x) { return x - __uint_as_float(__float_as_uint(x) & 0xffff0000); };
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      pairs[i][at] = __byte_perm(__float_as_uint(first), __float_as_uint(second), 0x7632);
      first = rest(first);
      second = rest(second);
    }
  }
};

// Sixteen keys, from `group * 16` on, of all queries and then of all keys.
__device__ inline void loadVectors(uint32_t (&four)[4], const Shared& shared, int group) {
  ptx::loadMatrices(four, &shared.vectors[lane() / 16][lane() % 8][8 * group + lane() / 8 % 2 * 4]);
}

// A warp has 16 value columns, and takes their keys in groups of 16. A lane has two of those columns, eight apart, and
// four neighbouring keys of each group.
constexpr int kGroups = kHead / 16;
using Group = float4[2];

__device__ inline int firstValue() { return threadIdx.x / 32 * 16 + lane() / 4; }

// The log's first `live` entries as one change: each is weighted by the decays of those after it.
struct Backlog {
  Pieces updates;
  float decay;

  // `own` is the decay of the entry with this lane's number.
  __device__ Backlog(float own, int live, const Shared& shared) {
    float fromHere = lane() < live ? own : 1;
#pragma unroll
    for (int apart = 1; apart < kEntries; apart *= 2) fromHere *= __shfl_down_sync(~0u, fromHere, apart);
    decay = __shfl_sync(~0u, fromHere, 0);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int i = 8 * half + lane() % 4 * 2;
      const float weights[] = {__shfl_sync(~0u, fromHere, i + 1), __shfl_sync(~0u, fromHere, i + 2)};
      for (int row = 0; row < 2; ++row) {
        auto weighted = [&](int j) {
          return __fmul_rn(shared.entries[i + j].update[firstValue() + 8 * row], weights[j]);
        };
        updates.set(2 * half + row, weighted(0), weighted(1));
      }
    }
  }

  __device__ void applyTo(Group& fours, int group, const Shared& shared) const {
    uint32_t keys[4];
    ptx::loadMatricesTransposed(keys, shared.entries[lane() % 16].key + 8 * group + lane() / 16 * 4);
    // Tensor cores round toward zero, which would wear a long-lived state down. So the state is added after them.
    float sums[8] = {};
    for (int i = 2; i >= 0; --i) ptx::multiplyTwo<bfloat16>(sums, updates.pairs[i], keys);
    for (int row = 0; row < 2; ++row) {
      float4& x = fours[row];
      const float* sum = sums + 2 * row;
      x = {fmaf(x.x, decay, sum[0]), fmaf(x.y, decay, sum[1]), fmaf(x.z, decay, sum[4]), fmaf(x.w, decay, sum[5])};
    }
  }
};

// The state times each new query and key.
struct Products {
  float large[8] = {}, small[8] = {};

  __device__ void add(const Group& fours, int group, const Shared& shared) {
    Pieces pieces;
    for (int row = 0; row < 2; ++row) {
      pieces.set(row, fours[row].x, fours[row].y);
      pieces.set(2 + row, fours[row].z, fours[row].w);
    }
    uint32_t vectors[4];
    loadVectors(vectors, shared, group);
    // Sums of their own keep more of the small pieces, but Blackwell would spill them.
    for (int i = 0; i < 3; ++i)
      ptx::multiplyTwo<bfloat16>(i == 0 || kIsBlackwellBuild ? large : small, pieces.pairs[i], vectors);
  }

  __device__ void store(Shared& shared) const {
#pragma unroll
    for (int i = 0; i < 8; ++i)
      shared.products[i / 4][lane() % 4 * 2 + i % 2][firstValue() + i / 2 % 2 * 8] = large[i] + small[i];
  }
};

// A lane's part of the stored state. The constructor does not wait for it to arrive.
template <class State, bool kIsDense>
class StoredState {
 public:
  __device__ StoredState(const Params<kIsDense>& p, const Place& place)
      : keys_(kIsDense || firstValue() < p.values() ? p.keys() : 0) {
    for (int row = 0; row < 2; ++row) {
      State* first =
          p.template stateOf<State>(place.slot, place.head) + int64_t(firstValue() + 8 * row) * p.state.strides[2];
      rows_[row] = Run<State, kIsDense>{first, p.state.strides[3]} + lane() % 4 * 4;
    }
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      for (int row = 0; row < 2; ++row)
        loaded_[group][row] = 16 * group < keys_ ? (rows_[row] + 16 * group).template load<Four>() : Four{};
    }
  }

  __device__ void widen(Group& fours, int group) const {
    for (int row = 0; row < 2; ++row) fours[row] = widened(loaded_[group][row]);
  }

  __device__ void storeIf(bool stores, const Group& fours, int group) const {
    for (int row = 0; row < 2; ++row) {
      if (stores && 16 * group < keys_) (rows_[row] + 16 * group).store(rounded(fours[row]));
    }
  }

 private:
  static constexpr bool kIsRounded = std::is_same_v<State, bfloat16>;
  using Four = std::conditional_t<kIsRounded, uint2, float4>;

  static __device__ float4 widened(float4 four) { return four; }
  static __device__ float4 widened(uint2 four) { return unpackFour(DType::Bfloat16, four); }

  static __device__ Four rounded(float4 x) {
    if constexpr (kIsRounded) {
      return {packPair<State>(x.x, x.y), packPair<State>(x.z, x.w)};
    } else {
      return x;
    }
  }

  const int keys_;
  Run<State, kIsDense> rows_[2];
  Four loaded_[kGroups][2];
};

}  // namespace warpfuse::step
