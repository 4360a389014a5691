// Hopper's asynchronous matrix product. A warpgroup multiplies 64 rows by N columns, 32 bytes deep at a time.
// Of each 8 columns, lane l of warp w holds 2 (l % 4) and the next, for row 16 w + l / 4 and then for the row 8 below.
#pragma once
#include <cuda_fp8.h>

#include <warpfuse/dtype.cuh>
#include <warpfuse/ptx/matrix.cuh>

namespace warpfuse::ptx {

// An operand in shared memory: rows of 128 bytes with TMA's 128-byte swizzle, from a multiple of 1024.
struct SharedMatrix {
  uint32_t low;

  // `panelBytes` separates the 128-byte panels of a transposed operand that is wider than one.
  __device__ explicit SharedMatrix(const void* rows, uint32_t panelBytes = 16)
      : low((sharedAddress(rows) & 0x3ffff) >> 4 | panelBytes >> 4 << 16) {}

  __device__ SharedMatrix operator+(uint32_t bytes) const {
    SharedMatrix moved = *this;
    moved.low += bytes >> 4;
    return moved;
  }

  // The high word holds the swizzle and the 1024 bytes between groups of eight rows.
  __device__ uint64_t descriptor() const { return uint64_t(1u << 30 | 1024 >> 4) << 32 | low; }
};

// Before the first product that follows other use of its registers.
__device__ inline void beginProducts() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ inline void commitProducts() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Until all but the latest `Pending` committed groups have ended.
template <int Pending>
__device__ void waitForProducts() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Stops the compiler from moving a use of these registers across a wait.
template <class T, int Count>
__device__ void pin(T (&registers)[Count]) {
#pragma unroll
  for (T& it : registers) {
    if constexpr (std::is_same_v<T, float>) {
      asm volatile("" : "+f"(it)::"memory");
    } else {
      asm volatile("" : "+r"(it)::"memory");
    }
  }
}

// A warpgroup gives registers up, or takes them.
template <int Count>
__device__ void shrinkRegistersTo() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count>
__device__ void growRegistersTo() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

// The accumulator's operands: their numbers in the instruction, and their constraints.
#define WF_TEN(t) "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9,"
#define WF_NUMBERS_32 "{" WF_TEN() WF_TEN(1) WF_TEN(2) "%30,%31}"
#define WF_SIXTY WF_TEN() WF_TEN(1) WF_TEN(2) WF_TEN(3) WF_TEN(4) WF_TEN(5)
#define WF_NUMBERS_64 "{" WF_SIXTY "%60,%61,%62,%63}"
#define WF_NUMBERS_128 \
  "{" WF_SIXTY WF_TEN(6) WF_TEN(7) WF_TEN(8) WF_TEN(9) WF_TEN(10) WF_TEN(11) "%120,%121,%122,%123,%124,%125,%126,%" \
                                                                             "127}"
#define WF_4(kind, i) kind(d[i]), kind(d[i + 1]), kind(d[i + 2]), kind(d[i + 3])
#define WF_16(kind, i) WF_4(kind, i), WF_4(kind, i + 4), WF_4(kind, i + 8), WF_4(kind, i + 12)
#define WF_64(kind, i) WF_16(kind, i), WF_16(kind, i + 16), WF_16(kind, i + 32), WF_16(kind, i + 48)
#define WF_WGMMA(adds, text) "{ .reg .pred p; setp.ne.b32 p, " adds ", 0; wgmma.mma_async.sync.aligned." text "; }"

#define WF_FROM_SHARED(kind, types, flags)                                              \
  asm volatile(WF_WGMMA("%66", "m64n128" types " " WF_NUMBERS_64 ", %64, %65, p" flags) \
               : WF_64(kind, 0)                                                         \
               : "l"(a.descriptor()), "l"(b.descriptor()), "r"(int(adds)))
#define WF_FROM_REGISTERS(types, flags)                                                               \
  asm volatile(WF_WGMMA("%69", "m64n128" types " " WF_NUMBERS_64 ", {%64,%65,%66,%67}, %68, p" flags) \
               : WF_64("+f", 0)                                                                       \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.descriptor()), "r"(int(adds)), "n"(int(kIsPlain)))

// d = a * b^T, plus d if `adds`. N is twice the size of d.
__device__ inline void multiplyAsync(int32_t (&d)[32], SharedMatrix a, SharedMatrix b, bool adds) {
  asm volatile(WF_WGMMA("%34", "m64n64k32.s32.s8.s8 " WF_NUMBERS_32 ", %32, %33, p")
               : WF_16("+r", 0), WF_16("+r", 16)
               : "l"(a.descriptor()), "l"(b.descriptor()), "r"(int(adds)));
}

__device__ inline void multiplyAsync(int32_t (&d)[64], SharedMatrix a, SharedMatrix b, bool adds) {
  WF_FROM_SHARED("+r", "k32.s32.s8.s8", "");
}

__device__ inline void multiplyAsync(int32_t (&d)[128], SharedMatrix a, SharedMatrix b, bool adds) {
  asm volatile(WF_WGMMA("%130", "m64n256k32.s32.s8.s8 " WF_NUMBERS_128 ", %128, %129, p")
               : WF_64("+r", 0), WF_64("+r", 64)
               : "l"(a.descriptor()), "l"(b.descriptor()), "r"(int(adds)));
}

template <class T>
__device__ void multiplyAsync(float (&d)[64], SharedMatrix a, SharedMatrix b, bool adds) {
  if constexpr (std::is_same_v<T, bfloat16>) {
    WF_FROM_SHARED("+f", "k16.f32.bf16.bf16", ", 1, 1, 0, 0");
  } else if constexpr (std::is_same_v<T, float16>) {
    WF_FROM_SHARED("+f", "k16.f32.f16.f16", ", 1, 1, 0, 0");
  } else {
    WF_FROM_SHARED("+f", "k32.f32.e4m3.e4m3", ", 1, 1");
  }
}

// With `a` in four registers. If `kIsPlain`, d = a * b: the rows of a 16-bit `b` run along the depth.
template <class T, bool kIsPlain = false>
__device__ void multiplyAsync(float (&d)[64], const uint32_t* a, SharedMatrix b, bool adds) {
  if constexpr (std::is_same_v<T, bfloat16>) {
    WF_FROM_REGISTERS("k16.f32.bf16.bf16", ", 1, 1, %70");
  } else if constexpr (std::is_same_v<T, float16>) {
    WF_FROM_REGISTERS("k16.f32.f16.f16", ", 1, 1, %70");
  } else {
    static_assert(!kIsPlain);
    WF_FROM_REGISTERS("k32.f32.e4m3.e4m3", ", 1, 1");
  }
}

}  // namespace warpfuse::ptx
