// Arithmetic that is one instruction, and what is made of it. The approximations flush subnormals to zero.
#pragma once

namespace warpfuse::ptx {

__device__ inline float exp2Approximate(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float reciprocalApproximate(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// `bits & Mask | Fill`, which the compiler would split in two because it has two constants.
template <unsigned Mask, unsigned Fill>
__device__ unsigned maskAndFill(unsigned bits) {
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(bits) : "r"(bits), "n"(Mask), "n"(Fill));
  return bits;
}

// Where `fmaxf` would pass over a NaN, this gives one, with no sign.
__device__ inline float maxOrNan(float x, float y) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}

// Accurate to a few units in the last place, but for the rounding of `gate * log2(e)`.
__device__ inline float sigmoid(float gate) {
  return reciprocalApproximate(__fadd_rn(1.0f, exp2Approximate(__fmul_rn(gate, -1.442695041f))));
}

__device__ inline float silu(float gate) { return __fmul_rn(gate, sigmoid(gate)); }

// The tanh approximation, written with (1 + tanh u) / 2 = sigmoid(2 u), which does not cancel for negative x.
__device__ inline float gelu(float x) {
  return __fmul_rn(x, sigmoid(__fmul_rn(x, __fmaf_rn(__fmul_rn(x, x), 0.07135481627f, 1.595769122f))));
}

}  // namespace warpfuse::ptx
