// Sixteen consecutive values of a row, as they lie in memory: what a thread of a quantising kernel holds.
#pragma once
#include <warpfuse/view.cuh>

namespace warpfuse {

template <class T>
struct StoredSixteen {
  Vector<T, 16 / sizeof(T)> vectors[sizeof(T)] = {};

  __device__ T& operator[](int i) { return vectors[i * sizeof(T) / 16][i % (16 / sizeof(T))]; }

  __device__ void widen(float (&values)[16]) {
    for (int i = 0; i < 16; i += 2) {
      float2 pair;
      if constexpr (sizeof(T) == 2) {
        pair = unpackPair<T>(reinterpret_cast<uint32_t&>((*this)[i]));
      } else {
        pair = {(*this)[i], (*this)[i + 1]};
      }
      values[i] = pair.x, values[i + 1] = pair.y;
    }
  }

  __device__ void loadAligned(const T* values) {
    for (int i = 0; i < sizeof(T); ++i)
      reinterpret_cast<uint4&>(vectors[i]) = reinterpret_cast<const uint4*>(values)[i];
  }

  // Values past the row's end stay zero.
  __device__ void load(const T* row, int first, int columns) {
    if (first + 16 <= columns && uintptr_t(row) % 16 == 0) {
      loadAligned(row + first);
    } else if (first < columns) {
#pragma unroll
      for (int i = 0; i < 16; ++i) (*this)[i] = first + i < columns ? row[first + i] : T(0.0f);
    }
  }
};

}  // namespace warpfuse
