// Four 8 x 8 matrices of 16-bit values between shared memory and a warp's registers.
// Lanes 8i to 8i + 7 give the addresses of matrix i's rows. Lane l holds columns 2 (l % 4) and the next of row l / 4.
#pragma once
#include <cstdint>

namespace warpfuse {

// The byte offset of 16-byte piece `piece` of a 128-byte row, under TMA's 128-byte swizzle.
__device__ inline uint32_t swizzled(uint32_t row, uint32_t piece) { return 128 * row + 16 * (piece ^ row % 8); }

}  // namespace warpfuse

namespace warpfuse::ptx {

__device__ inline uint32_t sharedAddress(const void* pointer) { return uint32_t(__cvta_generic_to_shared(pointer)); }

__device__ inline void loadMatrices(uint32_t* four, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(four[0]), "=r"(four[1]), "=r"(four[2]), "=r"(four[3])
               : "r"(sharedAddress(row))
               : "memory");
}

__device__ inline void loadMatricesTransposed(uint32_t* four, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(four[0]), "=r"(four[1]), "=r"(four[2]), "=r"(four[3])
               : "r"(sharedAddress(row))
               : "memory");
}

// One 8 x 8 matrix, within the registers.
__device__ inline uint32_t transposeMatrix(uint32_t pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

// Hopper only.
__device__ inline void storeMatrices(void* row, const uint32_t* four) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(sharedAddress(row)),
               "r"(four[0]), "r"(four[1]), "r"(four[2]), "r"(four[3])
               : "memory");
}

}  // namespace warpfuse::ptx
