// The norm and RoPE of joint attention's queries and keys. Eight lanes share a head, each with eight columns of both
// halves.
#pragma once
#include <warpfuse/int8.cuh>
#include <warpfuse/warp.cuh>

namespace warpfuse::joint {

constexpr int kHeadLanes = 8;

enum Side { kQuery, kKey };

struct StoredHead {
  uint4 halves[2];
};

struct Angles {
  float4 cos[2], sin[2];
};

struct Heads {
  View<const uint16_t, 4> sides[2];  // [batch, tokens, heads, 128]
  View<const float, 2> cos, sin;     // [tokens, 64]
  const float* norms[2][2];          // For the text's tokens, then the others; by side.
  int32_t tokens, textTokens, queries, firstQuery;
  float eps;
  WARPFUSE_FIELDS(sides, cos, sin, norms, tokens, textTokens, queries, firstQuery, eps)

  static __device__ int columnOf(int half) { return 64 * half + threadIdx.x % kHeadLanes * 8; }

  __device__ int rowOf(Side side, int token) const { return side == kQuery ? token - firstQuery : token; }
  __device__ int lengthOf(Side side) const { return side == kQuery ? queries : tokens; }
  __device__ bool has(Side side, int token) const { return uint32_t(rowOf(side, token)) < lengthOf(side); }

  // A token that the side lacks gets the nearest one's values.
  __device__ StoredHead load(Side side, int batch, int token, int head) const {
    const uint32_t row = min(max(rowOf(side, token), 0), lengthOf(side) - 1);
    const auto* own =
        reinterpret_cast<const uint4*>(sides[side].at(batch, 0, head) + columnOf(0) + row * sides[side].strides[1]);
    return {own[0], own[kHeadLanes]};
  }

  __device__ Angles anglesOf(int token) const {
    Angles angles;
    for (int half = 0; half < 2; ++half) {
      angles.cos[half] = *reinterpret_cast<const float4*>(cos.at(token) + columnOf(half) / 2);
      angles.sin[half] = *reinterpret_cast<const float4*>(sin.at(token) + columnOf(half) / 2);
    }
    return angles;
  }

  // The whole warp must call it.
  template <class T>
  __device__ Sixteen turned(Side side, int token, const StoredHead& stored, const Angles& angles) const {
    float2 pairs[8];
    float squares = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      pairs[i] = unpackPair<T>((&stored.halves[i / 4].x)[i % 4]);
      squares = fmaf(pairs[i].x, pairs[i].x, fmaf(pairs[i].y, pairs[i].y, squares));
    }
    const float factor = rsqrtf(warpSum<kHeadLanes>(squares) / 128 + eps);
    const float* norm = token < textTokens ? norms[0][side] : norms[1][side];
    float4 weights[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) weights[i] = reinterpret_cast<const float4*>(norm + columnOf(i / 2))[i % 2];
    Sixteen head;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float* weight = &weights[i / 2].x + i % 2 * 2;
      const float x = pairs[i].x * factor * weight[0], y = pairs[i].y * factor * weight[1];
      const float c = (&angles.cos[i / 4].x)[i % 4], s = (&angles.sin[i / 4].x)[i % 4];
      head.x[2 * i] = x * c - y * s, head.x[2 * i + 1] = y * c + x * s;
    }
    return head;
  }
};

}  // namespace warpfuse::joint
