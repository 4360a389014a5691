// The special-function unit's approximations, each one instruction. They flush subnormals to zero.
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

}  // namespace warpfuse::ptx
