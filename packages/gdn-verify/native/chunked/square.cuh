// Matrices of 16 x 16 in one warp's registers.
#pragma once
#include <warpfuse/ptx/mma.cuh>

namespace warpfuse::chunked {

// Of 16-bit values: the four matrices of ldmatrix, downward first.
struct alignas(16) Square {
  uint32_t pairs[4];

  __device__ Square transposed() const {
    using ptx::transposeMatrix;
    return {transposeMatrix(pairs[0]), transposeMatrix(pairs[2]), transposeMatrix(pairs[1]), transposeMatrix(pairs[3])};
  }
};

// Of FP32 values, in the same places.
struct alignas(16) Sums {
  float values[8];

  static __device__ int rowOf(int i) { return threadIdx.x % 32 / 4 + i / 2 % 2 * 8; }
  static __device__ int columnOf(int i) { return threadIdx.x % 4 * 2 + i % 2 + i / 4 * 8; }

  // `change(value, row, column)` gives each new value.
  template <class Change>
  __device__ Sums map(Change change) const {
    Sums changed;
#pragma unroll
    for (int i = 0; i < 8; ++i) changed.values[i] = change(values[i], rowOf(i), columnOf(i));
    return changed;
  }

  // Adds a * b^T, both of FP16.
  __device__ Sums& add(const Square& a, const Square& b) {
    ptx::multiplyTwo<float16>(values, a.pairs, {b.pairs[0], b.pairs[2], b.pairs[1], b.pairs[3]});
    return *this;
  }

  template <class T = float16>
  __device__ Square rounded() const {
    Square square;
#pragma unroll
    for (int i = 0; i < 4; ++i) square.pairs[i] = packPair<T>(values[2 * i], values[2 * i + 1]);
    return square;
  }
};

}  // namespace warpfuse::chunked
