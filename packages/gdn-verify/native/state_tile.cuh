// A warp's share of one head's state, in registers: every key, for a few value columns. Columns are independent, so
// the recurrence needs shuffles and no barrier. A thread holds patches of 4 keys by 4 values, which are whole vectors
// in either layout.
//
// Every sum over keys has one order, whatever the tile: FMA chains over four consecutive keys, then a balanced tree
// that joins the farthest chains first. That is what makes verification lossless.
#pragma once
#include "tokens.cuh"

namespace warpfuse {

enum class Order { ValuesFastest, KeysFastest, Strided };

using Four = Vector<float, 4>;

template <class State, Order kOrder, int Keys, int Values>
struct StateTile {
  static constexpr int kKeys = Keys, kValues = Values;
  static constexpr int kValueLanes = Values / 4, kKeyLanes = 32 / kValueLanes, kPatches = Keys / 4 / kKeyLanes;
  static constexpr bool kIsByKey = kOrder == Order::KeysFastest;  // Neighbouring lanes hold neighbouring keys.
  static constexpr bool kIsRounded = std::is_same_v<State, bfloat16>;
  static constexpr int kBlocksPerSm =
      kIsHopperBuild && Keys == 128 ? (Values == 8 ? 3 : 2) : 1;  // Bounds the registers.

  const Params& p;
  const Place& place;
  const int column;             // The thread's first, within the block's.
  float state[kPatches][4][4];  // [patch][key][value]

  static __device__ int keyLane() { return kIsByKey ? threadIdx.x % kKeyLanes : threadIdx.x % 32 / kValueLanes; }
  static __device__ int valueLane() { return kIsByKey ? threadIdx.x % 32 / kKeyLanes : threadIdx.x % kValueLanes; }
  static __device__ int firstKey(int patch) { return 4 * (patch * kKeyLanes + keyLane()); }

  __device__ StateTile(const Params& p, const Place& place)
      : p(p), place(place), column(threadIdx.x / 32 * Values + 4 * valueLane()) {}

  // Calls `visit(address, patch, i)` for each vector of four: one key of a patch or, by key, one value.
  template <class Visit>
  __device__ void forEachVector(int64_t slot, Visit visit) const {
    const int64_t keyStride = kIsByKey ? 1 : p.state.strides[2];
    const int64_t valueStride = kOrder == Order::ValuesFastest ? 1 : p.state.strides[3];
    const int value = place.firstValue + column;
    State* first = static_cast<State*>(p.state.data) + offsetOf(p.state.strides, slot, place.head) +
                   firstKey(0) * keyStride + value * valueStride;
#pragma unroll
    for (int patch = 0; patch < kPatches; ++patch) {
      if (value >= p.values || firstKey(patch) >= p.keys) continue;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        visit(first + patch * 4 * kKeyLanes * keyStride + i * (kIsByKey ? valueStride : keyStride), patch, i);
      }
    }
  }

  __device__ float& element(int patch, int vector, int i) {
    return kIsByKey ? state[patch][i][vector] : state[patch][vector][i];
  }

  // The state as it is stored. Loading and widening are apart, so that other work can go between them.
  struct Stored {
    std::conditional_t<kIsRounded, uint2, float4> vectors[kPatches][4] = {};
  };

  __device__ Stored load(int64_t slot) const {
    Stored stored;
    forEachVector(slot, [&](const State* address, int patch, int vector) {
      auto& target = stored.vectors[patch][vector];
      if constexpr (kOrder == Order::Strided) {
        Vector<State, 4> four;
        for (int i = 0; i < 4; ++i) four[i] = address[i * p.state.strides[3]];
        target = reinterpret_cast<decltype(target)>(four);
      } else {
        target = *reinterpret_cast<const std::remove_reference_t<decltype(target)>*>(address);
      }
    });
    return stored;
  }

  __device__ void widen(const Stored& stored) {
#pragma unroll
    for (int at = 0; at < 4 * kPatches; ++at) {
      float4 four;
      if constexpr (kIsRounded) {
        four = unpackFour(DType::Bfloat16, stored.vectors[at / 4][at % 4]);
      } else {
        four = stored.vectors[at / 4][at % 4];
      }
      const float values[] = {four.x, four.y, four.z, four.w};
      for (int i = 0; i < 4; ++i) element(at / 4, at % 4, i) = values[i];
    }
  }

  // Rounds to the stored dtype, here too: the next token must see what a call of its own would load.
  __device__ Stored round() {
    Stored stored;
#pragma unroll
    for (int at = 0; at < 4 * kPatches; ++at) {
      auto x = [&](int i) { return element(at / 4, at % 4, i); };
      if constexpr (kIsRounded) {
        stored.vectors[at / 4][at % 4] = {packPair<State>(x(0), x(1)), packPair<State>(x(2), x(3))};
      } else {
        stored.vectors[at / 4][at % 4] = {x(0), x(1), x(2), x(3)};
      }
    }
    widen(stored);
    return stored;
  }

  __device__ void store(int64_t slot, const Stored& stored) const {
    forEachVector(slot, [&](State* address, int patch, int vector) {
      auto source = stored.vectors[patch][vector];
      if constexpr (kOrder == Order::Strided) {
        for (int i = 0; i < 4; ++i) address[i * p.state.strides[3]] = reinterpret_cast<Vector<State, 4>&>(source)[i];
      } else {
        __stcs(reinterpret_cast<decltype(source)*>(address), source);
      }
    });
  }

  static __device__ const Four& fourAt(const float* floats, int i) {
    return *reinterpret_cast<const Four*>(floats + i);
  }

  // The state's product with a key or a query, for the thread's four columns.
  __device__ Four times(const float* vector) const {
    Four sums[kPatches];
#pragma unroll
    for (int patch = 0; patch < kPatches; ++patch) {
      const Four x = fourAt(vector, firstKey(patch));
      for (int v = 0; v < 4; ++v) {
        sums[patch][v] = __fmul_rn(state[patch][0][v], x[0]);
        for (int k = 1; k < 4; ++k) sums[patch][v] = fmaf(state[patch][k][v], x[k], sums[patch][v]);
      }
    }
#pragma unroll
    for (int v = 0; v < 4; ++v) {
#pragma unroll
      for (int apart = kPatches / 2; apart > 0; apart /= 2) {
        for (int i = 0; i < apart; ++i) sums[i][v] = __fadd_rn(sums[i][v], sums[i + apart][v]);
      }
      // Adding zero settles the sign of a zero, which would otherwise show how far the keys were padded.
      sums[0][v] = __fadd_rn(warpSum<kKeyLanes, kIsByKey ? 1 : kValueLanes>(sums[0][v]), 0.0f);
    }
    return sums[0];
  }

  __device__ void apply(const float* key, float decay, const Four& update) {
#pragma unroll
    for (int patch = 0; patch < kPatches; ++patch) {
      const Four x = fourAt(key, firstKey(patch));
      for (int k = 0; k < 4; ++k) {
        for (int v = 0; v < 4; ++v) state[patch][k][v] = fmaf(x[k], update[v], __fmul_rn(state[patch][k][v], decay));
      }
    }
  }

  // The delta rule for one token. It writes the token's output, and gives the update that it applied.
  __device__ Four step(const Token<Keys>& token, int64_t row) {
    const Four value = fourAt(token.values, column), recalled = times(token.key);
    Four update;
    for (int v = 0; v < 4; ++v) update[v] = __fmul_rn(token.beta, fmaf(-token.decay, recalled[v], value[v]));
    apply(token.key, token.decay, update);

    const Four out = times(token.query);
    if (keyLane() == 0 && place.firstValue + column < p.values) {
      uint16_t* target = p.out.data + offsetOf(p.out.strides, row, place.head) + place.firstValue + column;
      *reinterpret_cast<uint2*>(target) = {packPair(p.out.dtype, out[0], out[1]),
                                           packPair(p.out.dtype, out[2], out[3])};
    }
    return update;
  }
};

template <class Kernels, class State, Order kOrder>
void addTilesOfOrder(const std::string& name) {
  Kernels::template add<StateTile<State, kOrder, 256, 8>>(name + ".256x8");
  if constexpr (kOrder != Order::Strided) {
    Kernels::template add<StateTile<State, kOrder, 128, 8>>(name + ".128x8");
    Kernels::template add<StateTile<State, kOrder, 128, 16>>(name + ".128x16");
  }
}

// Calls `Kernels::add<Tile>(name)` for each tile that plan.ts may ask for.
template <class Kernels, class State>
void addStateTiles(const std::string& name) {
  addTilesOfOrder<Kernels, State, Order::ValuesFastest>(name + ".values-fastest");
  addTilesOfOrder<Kernels, State, Order::KeysFastest>(name + ".keys-fastest");
  addTilesOfOrder<Kernels, State, Order::Strided>(name + ".strided");
}

}  // namespace warpfuse
