// FP8 wgmma wants V with the keys contiguous, so values are stored as tiles of 128 columns by 128 keys.
#pragma once
#include "sequences.cuh"

namespace warpfuse {

constexpr int kValueTileThreads = 256;

// Sixteen keys, a byte of each word, in the order in which a lane of the softmax holds their probabilities.
__device__ inline uint4 inSoftmaxOrder(const uint32_t (&words)[16], int byte) {
  auto two = [&](int key) { return __byte_perm(words[key], words[key + 1], 0x40 + 0x11 * byte); };
  auto four = [&](int key) { return __byte_perm(two(key), two(key + 8), 0x5410); };
  return {four(0), four(2), four(4), four(6)};
}

// A warp has 16 keys, and each of its lanes four columns.
__device__ inline void storeValueTile(const uint32_t (&words)[16], void* tile) {
  __shared__ uint4 turned[kValueSize][8];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
#pragma unroll
  for (int column = 0; column < 4; ++column) turned[4 * lane + column][warp ^ lane % 8] = inSoftmaxOrder(words, column);
  __syncthreads();
#pragma unroll
  for (int first = 0; first < kValueSize * 8; first += kValueTileThreads) {
    const uint32_t i = first + threadIdx.x;
    static_cast<uint4*>(tile)[i] = turned[i / 8][i % 8 ^ i / 32 % 8];
  }
}

}  // namespace warpfuse
