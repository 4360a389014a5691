// A warp's two products of attention through mma.sync, for its 16 query rows. `at(key, piece)` gives the address of a
// key's, or a value's, 16-byte piece in shared memory.
#pragma once
#include <warpfuse/attention/softmax.cuh>
#include <warpfuse/ptx/mma.cuh>

namespace warpfuse {

// Adds the products of 16 columns, from `piece` on.
template <class T, int Count, class At>
__device__ void addScores(float (&scores)[Count], const uint32_t (&queries)[4], int piece, At at) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int key = 0; key < 2 * Count; key += 16) {
    uint32_t k[4];
    ptx::loadMatrices(k, at(key + lane / 16 * 8 + lane % 8, piece + lane / 8 % 2));
    ptx::multiplyTwo<T>(scores + key / 2, queries, k);
  }
}

// Takes a tile's masked scores into the softmax, and its values into `outputs`.
template <class T, int Count, int OutputCount, class At>
__device__ void addValues(float (&outputs)[OutputCount], float (&scores)[Count], Softmax<T>& softmax, float scale,
                          At at) {
  const int lane = threadIdx.x % 32;
  softmax.update(scores, scale);
  softmax.rescale(outputs);
  uint32_t weights[Count / 2];
  Softmax<T>::round(weights, scores);
#pragma unroll
  for (int key = 0; key < 2 * Count; key += 16) {
#pragma unroll
    for (int piece = 0; piece < OutputCount / 4; piece += 2) {
      uint32_t v[4];
      ptx::loadMatricesTransposed(v, at(key + lane % 16, piece + lane / 16));
      ptx::multiplyTwo<T>(outputs + 4 * piece, weights + key / 4, v);
    }
  }
}

}  // namespace warpfuse
