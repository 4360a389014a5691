// What is quantised. A source loads its inputs for eight columns of a row, and later turns them into one run for each
// of its outputs. Zeros in give zeros out, which is how a tile's margin is filled.
#pragma once
#include <warpfuse/ptx/cache.cuh>
#include <warpfuse/ptx/math.cuh>

#include "run.cuh"

namespace warpfuse {

struct SourceParams {
  View<const uint8_t, 2> x, grad;  // As bytes.
  int64_t rows, columns;           // Of one output.
  WARPFUSE_FIELDS(x, grad, rows, columns)
};

using Words = Vector<uint32_t, 4>;

__device__ inline Words loadOnce(const uint8_t* address) {
  uint4 words = __ldcs(reinterpret_cast<const uint4*>(address));
  return {words.x, words.y, words.z, words.w};
}

// 1 / (1 + 2^(-gate log2 e)) with the reciprocal correctly rounded, and no branch. The approximate reciprocal flushes
// subnormals, which gates of -87.5 to -88.5 give, so it is taken of a quarter of the divisor. Below those the divisor
// is infinite and the refinement NaN, which saturating turns into the right answer, 0.
__device__ inline float sigmoid(float gate) {
  float quarter = fmaf(ptx::exp2Approximate(__fmul_rn(gate, -1.4426950216293335f)), 0.25f, 0.25f);
  float fourfold = ptx::reciprocalApproximate(quarter);
  float estimate = __fmul_rn(0.25f, fourfold);
  return __saturatef(fmaf(fourfold, fmaf(-quarter, estimate, 0.25f), estimate));
}

struct Forward {
  static constexpr int kOutputs = 1, kHalves = 1, kLineColumns = 64;
  Words gate, up;

  __device__ void load(const SourceParams& p, int64_t row, int64_t column) {
    gate = loadOnce(p.x.at(row) + 2 * column);
    up = loadOnce(p.x.at(row) + 2 * (p.columns + column));
  }

  static __device__ void prefetch(const SourceParams& p, int64_t row, int64_t column) {
    ptx::prefetchLinesToL2<128>(p.x.at(row) + 2 * column);
    ptx::prefetchLinesToL2<128>(p.x.at(row) + 2 * (p.columns + column));
  }

  static __device__ float swiglu(float gate, float up) { return __fmul_rn(__fmul_rn(gate, sigmoid(gate)), up); }

  __device__ void compute(Run<8, 1> (&out)[1]) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float2 g = unpackPair<bfloat16>(gate[i]), u = unpackPair<bfloat16>(up[i]);
      out[0].halves[0][i] = packPair<bfloat16>(swiglu(g.x, u.x), swiglu(g.y, u.y));
    }
  }
};

struct Backward {
  static constexpr int kOutputs = 2, kHalves = 1, kLineColumns = 64;
  Forward x;
  Words grad;

  __device__ void load(const SourceParams& p, int64_t row, int64_t column) {
    x.load(p, row, column);
    grad = loadOnce(p.grad.at(row) + 2 * column);
  }

  static __device__ void prefetch(const SourceParams& p, int64_t row, int64_t column) {
    Forward::prefetch(p, row, column);
    ptx::prefetchLinesToL2<128>(p.grad.at(row) + 2 * column);
  }

  // Of the gate, and of up.
  static __device__ float2 gradients(float gate, float up, float grad) {
    float s = sigmoid(gate), silu = __fmul_rn(gate, s);
    float slope = fmaf(silu, __fsub_rn(1.0f, s), s);
    return {__fmul_rn(__fmul_rn(slope, grad), up), __fmul_rn(silu, grad)};
  }

  __device__ void compute(Run<8, 1> (&out)[2]) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float2 g = unpackPair<bfloat16>(x.gate[i]), u = unpackPair<bfloat16>(x.up[i]), d = unpackPair<bfloat16>(grad[i]);
      float2 first = gradients(g.x, u.x, d.x), second = gradients(g.y, u.y, d.y);
      out[0].halves[0][i] = packPair<bfloat16>(first.x, second.x);
      out[1].halves[0][i] = packPair<bfloat16>(first.y, second.y);
    }
  }
};

template <class T>
struct Plain {
  static constexpr int kOutputs = 1, kHalves = std::is_same_v<T, bfloat16> ? 1 : 2, kLineColumns = 128 / sizeof(T);
  Words words[sizeof(T) / 2];

  __device__ void load(const SourceParams& p, int64_t row, int64_t column) {
#pragma unroll
    for (int i = 0; i < sizeof(T) / 2; ++i) words[i] = loadOnce(p.x.at(row) + sizeof(T) * column + 16 * i);
  }

  static __device__ void prefetch(const SourceParams& p, int64_t row, int64_t column) {
    ptx::prefetchLinesToL2<128>(p.x.at(row) + sizeof(T) * column);
  }

  __device__ void compute(Run<8, kHalves> (&out)[1]) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (std::is_same_v<T, bfloat16>) {
        out[0].halves[0][i] = words[0][i];
      } else if constexpr (std::is_same_v<T, float16>) {
        out[0].setPair(i, unpackPair<T>(words[0][i]));
      } else {
        out[0].setPair(i, {__uint_as_float(words[i / 2][i % 2 * 2]), __uint_as_float(words[i / 2][i % 2 * 2 + 1])});
      }
    }
  }
};

}  // namespace warpfuse
