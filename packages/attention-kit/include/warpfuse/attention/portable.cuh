// A warp's two products of attention through mma.sync. `at(key, piece)` gives the address of a key's, or a value's,
// 16-byte piece in shared memory.
#pragma once
#include <warpfuse/attention/softmax.cuh>
#include <warpfuse/ptx/mma.cuh>

namespace warpfuse {

// Gives `use` the first key and the operands of each 16 keys, for the 16 columns from `piece` on.
template <int Keys, class At, class Use>
__device__ void forEachKeyOperand(int piece, At at, Use use) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int key = 0; key < Keys; key += 16) {
    uint32_t k[4];
    ptx::loadMatrices(k, at(key + lane / 16 * 8 + lane % 8, piece + lane / 8 % 2));
    use(key, k);
  }
}

// Gives `use` the first key, the first column and the operands of each 16 x 16 values.
template <int Keys, int Columns, class At, class Use>
__device__ void forEachValueOperand(At at, Use use) {
  const int lane = threadIdx.x % 32;
#pragma unroll
  for (int key = 0; key < Keys; key += 16) {
#pragma unroll
    for (int column = 0; column < Columns; column += 16) {
      uint32_t v[4];
      ptx::loadMatricesTransposed(v, at(key + lane % 16, column / 8 + lane / 16));
      use(key, column, v);
    }
  }
}

// For a warp with 16 query rows: adds the products of 16 columns, from `piece` on.
template <class T, int Count, class At>
__device__ void addScores(float (&scores)[Count], const uint32_t (&queries)[4], int piece, At at) {
  forEachKeyOperand<2 * Count>(piece, at,
                               [&](int key, const auto& k) { ptx::multiplyTwo<T>(scores + key / 2, queries, k); });
}

// For the same: takes a tile's masked scores into the softmax, and its values into `outputs`.
template <class T, int Count, int OutputCount, class At>
__device__ void addValues(float (&outputs)[OutputCount], float (&scores)[Count], Softmax<T>& softmax, float scale,
                          At at) {
  softmax.update(scores, scale);
  softmax.rescale(outputs);
  uint32_t weights[Count / 2];
  Softmax<T>::round(weights, scores);
  forEachValueOperand<2 * Count, 2 * OutputCount>(
      at, [&](int key, int column, const auto& v) { ptx::multiplyTwo<T>(outputs + column / 2, weights + key / 4, v); });
}

}  // namespace warpfuse
