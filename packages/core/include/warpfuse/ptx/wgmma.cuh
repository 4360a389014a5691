// Hopper's asynchronous matrix product. A warpgroup multiplies 64 rows by N columns, 32 bytes deep at a time.
// Of each 8 columns, lane l of warp w holds 2 (l % 4) and the next, for row 16 w + l / 4 and then for the row 8 below.
#pragma once
#include <cuda_fp8.h>

#include <warpfuse/dtype.cuh>
#include <warpfuse/ptx/matrix.cuh>

namespace warpfuse::ptx {

// An operand in shared memory: rows of 128 bytes with TMA's 128-byte swizzle, from a multiple of 1024.
struct SharedMatrix {
  uint32_t low, high;

  SharedMatrix() = default;

  // `panelBytes` separates the 128-byte panels of a transposed operand that is wider than one, and `groupBytes` the
  // groups of eight rows. Bit 30 of the high word names the swizzle.
  __device__ explicit SharedMatrix(const void* rows, uint32_t panelBytes = 16, uint32_t groupBytes = 1024)
      : low((sharedAddress(rows) & 0x3ffff) >> 4 | panelBytes >> 4 << 16), high(1u << 30 | groupBytes >> 4) {}

  __device__ SharedMatrix operator+(uint32_t bytes) const {
    SharedMatrix moved = *this;
    moved.low += bytes >> 4;
    return moved;
  }

  __device__ uint64_t descriptor() const { return uint64_t(high) << 32 | low; }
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
  for (int i = 0; i < Count; ++i) {
    if constexpr (std::is_same_v<T, float>) {
      asm volatile("" : "+f"(registers[i])::"memory");
    } else {
      asm volatile("" : "+r"(registers[i])::"memory");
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

// An accumulator's operands: their numbers in the instruction, and their constraints.
#define WF_TEN(t) "%" #t "0,%" #t "1,%" #t "2,%" #t "3,%" #t "4,%" #t "5,%" #t "6,%" #t "7,%" #t "8,%" #t "9"
#define WF_NUMBERS_8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define WF_NUMBERS_16 WF_TEN() ",%10,%11,%12,%13,%14,%15"
#define WF_NUMBERS_30 WF_TEN() "," WF_TEN(1) "," WF_TEN(2)
#define WF_NUMBERS_32 WF_NUMBERS_30 ",%30,%31"
#define WF_NUMBERS_40 WF_NUMBERS_30 "," WF_TEN(3)
#define WF_NUMBERS_60 WF_NUMBERS_40 "," WF_TEN(4) "," WF_TEN(5)
#define WF_NUMBERS_64 WF_NUMBERS_60 ",%60,%61,%62,%63"
#define WF_NUMBERS_68 WF_NUMBERS_64 ",%64,%65,%66,%67"
#define WF_NUMBERS_80 WF_NUMBERS_60 "," WF_TEN(6) "," WF_TEN(7)
#define WF_NUMBERS_90 WF_NUMBERS_60 "," WF_TEN(6) "," WF_TEN(7) "," WF_TEN(8)
#define WF_NUMBERS_96 WF_NUMBERS_90 ",%90,%91,%92,%93,%94,%95"
#define WF_NUMBERS_120 WF_NUMBERS_90 "," WF_TEN(9) "," WF_TEN(10) "," WF_TEN(11)
#define WF_NUMBERS_128 WF_NUMBERS_120 ",%120,%121,%122,%123,%124,%125,%126,%127"
#define WF_4(kind, i) kind(d[i]), kind(d[i + 1]), kind(d[i + 2]), kind(d[i + 3])
#define WF_8(kind, i) WF_4(kind, i), WF_4(kind, i + 4)
#define WF_16(kind, i) WF_8(kind, i), WF_8(kind, i + 8)
#define WF_32(kind, i) WF_16(kind, i), WF_16(kind, i + 16)
#define WF_40(kind, i) WF_32(kind, i), WF_8(kind, i + 32)
#define WF_64(kind, i) WF_32(kind, i), WF_32(kind, i + 32)
#define WF_68(kind, i) WF_64(kind, i), WF_4(kind, i + 64)
#define WF_80(kind, i) WF_64(kind, i), WF_16(kind, i + 64)
#define WF_96(kind, i) WF_64(kind, i), WF_32(kind, i + 64)
#define WF_128(kind, i) WF_64(kind, i), WF_64(kind, i + 64)

#define WF_WGMMA(n, count, kind, types, operands, adds, flags, ...)                                     \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, " adds ", 0; wgmma.mma_async.sync.aligned.m64n" #n types \
               " {" WF_NUMBERS_##count "}, " operands ", p" flags "; }"                                 \
               : WF_##count(kind, 0)                                                                    \
               : __VA_ARGS__)

// `order` says which 16-bit operands are transposed.
#define WF_FLOATS(n, count, operands, adds, order, ...)                                       \
  if constexpr (std::is_same_v<T, bfloat16>) {                                                \
    WF_WGMMA(n, count, "+f", "k16.f32.bf16.bf16", operands, adds, ",1,1" order, __VA_ARGS__); \
  } else if constexpr (std::is_same_v<T, float16>) {                                          \
    WF_WGMMA(n, count, "+f", "k16.f32.f16.f16", operands, adds, ",1,1" order, __VA_ARGS__);   \
  } else {                                                                                    \
    WF_WGMMA(n, count, "+f", "k32.f32.e4m3.e4m3", operands, adds, ",1,1", __VA_ARGS__);       \
  }

// Defines the four forms of multiplyAsync for N columns. The accumulator has `count` registers, so the instruction's
// other operands are numbered from there. Each gives d = a * b^T, plus d if `adds`: of INT8 or of floats, with `a` in
// shared memory or in four registers. If `kIsPlain`, it is d = a * b: the rows of a 16-bit `b` run along the depth.
#define WF_PRODUCTS(n, count, i1, i2, i3, i4, i5, i6)                                                              \
  template <class T = int8_t>                                                                                      \
  __device__ void multiplyAsync(int32_t (&d)[count], SharedMatrix a, SharedMatrix b, bool adds) {                  \
    WF_WGMMA(n, count, "+r", "k32.s32.s8.s8", "%" #count ",%" #i1, "%" #i2, "", "l"(a.descriptor()),               \
             "l"(b.descriptor()), "r"(int(adds)));                                                                 \
  }                                                                                                                \
  __device__ inline void multiplyAsync(int32_t (&d)[count], const uint32_t* a, SharedMatrix b, bool adds) {        \
    WF_WGMMA(n, count, "+r", "k32.s32.s8.s8", "{%" #count ",%" #i1 ",%" #i2 ",%" #i3 "},%" #i4, "%" #i5, "",       \
             "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b.descriptor()), "r"(int(adds)));                     \
  }                                                                                                                \
  template <class T>                                                                                               \
  __device__ void multiplyAsync(float (&d)[count], SharedMatrix a, SharedMatrix b, bool adds) {                    \
    WF_FLOATS(n, count, "%" #count ",%" #i1, "%" #i2, ",0,0", "l"(a.descriptor()), "l"(b.descriptor()),            \
              "r"(int(adds)))                                                                                      \
  }                                                                                                                \
  template <class T, bool kIsPlain = false>                                                                        \
  __device__ void multiplyAsync(float (&d)[count], const uint32_t* a, SharedMatrix b, bool adds) {                 \
    static_assert(sizeof(T) == 2 || !kIsPlain);                                                                    \
    WF_FLOATS(n, count, "{%" #count ",%" #i1 ",%" #i2 ",%" #i3 "},%" #i4, "%" #i5, ",%" #i6, "r"(a[0]), "r"(a[1]), \
              "r"(a[2]), "r"(a[3]), "l"(b.descriptor()), "r"(int(adds)), "n"(int(kIsPlain)))                       \
  }

WF_PRODUCTS(16, 8, 9, 10, 11, 12, 13, 14)
WF_PRODUCTS(32, 16, 17, 18, 19, 20, 21, 22)
WF_PRODUCTS(64, 32, 33, 34, 35, 36, 37, 38)
WF_PRODUCTS(80, 40, 41, 42, 43, 44, 45, 46)
WF_PRODUCTS(128, 64, 65, 66, 67, 68, 69, 70)
WF_PRODUCTS(136, 68, 69, 70, 71, 72, 73, 74)
WF_PRODUCTS(160, 80, 81, 82, 83, 84, 85, 86)
WF_PRODUCTS(192, 96, 97, 98, 99, 100, 101, 102)
WF_PRODUCTS(256, 128, 129, 130, 131, 132, 133, 134)

}  // namespace warpfuse::ptx
