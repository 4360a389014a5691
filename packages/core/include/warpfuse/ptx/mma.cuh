// The portable path's tools: a warp's 16 x 8 matrix product, 32 bytes deep, and asynchronous 16-byte copies.
#pragma once
#include <warpfuse/dtype.cuh>
#include <warpfuse/ptx/matrix.cuh>

namespace warpfuse::ptx {

// d += a * b^T, with `a` in four registers and `b` in two.
__device__ inline void multiply(int32_t* d, const uint32_t* a, uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

#define WF_MMA(type)                                          \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type  \
      ".f32 "                                                 \
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])        \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

template <class T>
__device__ void multiply(float* d, const uint32_t* a, uint32_t b0, uint32_t b1) {
  if constexpr (std::is_same_v<T, bfloat16>) {
    WF_MMA("bf16");
  } else {
    WF_MMA("f16");
  }
}

// The same for E4M3 codes, from sm_89 on. Its accumulator may keep fewer bits than FP32, so sums must be short.
__device__ inline void multiplyE4m3(float* d, const uint32_t* a, uint32_t b0, uint32_t b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Two products side by side: 16 columns, with `b` as ldmatrix gives it.
template <class T>
__device__ void multiplyTwo(float* d, const uint32_t* a, const uint32_t (&b)[4]) {
  multiply<T>(d, a, b[0], b[1]);
  multiply<T>(d + 4, a, b[2], b[3]);
}

// Reads `bytes`, from 0 to 16, and fills the rest of the 16 with zeros.
__device__ inline void copyAsync(void* shared, const void* global, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(sharedAddress(shared)), "l"(global), "r"(bytes)
               : "memory");
}

__device__ inline void copyAsyncIf(void* shared, const void* global, bool copies) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.cg.shared.global.L2::128B [%0], [%1], 16; }" ::"r"(
                   sharedAddress(shared)),
               "l"(global), "r"(int(copies))
               : "memory");
}

// All 16 bytes, or else zeros, and then `global` may point anywhere.
__device__ inline void copyOrClearAsync(void* shared, const void* global, bool copies) {
  asm volatile("{ .reg .pred p; setp.eq.b32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p; }" ::"r"(
                   sharedAddress(shared)),
               "l"(global), "r"(int(copies))
               : "memory");
}

__device__ inline void commitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Until all but this thread's latest `Pending` committed groups have landed.
template <int Pending>
__device__ void waitForCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

}  // namespace warpfuse::ptx
