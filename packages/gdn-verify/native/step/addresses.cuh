// How gdnStep addresses its operands. A block is short, so addresses are much of its work.
#pragma once
#include <warpfuse/ptx/mma.cuh>
#include <warpfuse/view.cuh>

namespace warpfuse::step {

// A `View` with 32-bit strides and indices, so that an axis costs one instruction.
template <class T, int Rank>
struct NarrowView {
  T* data;
  int32_t strides[Rank];
  WARPFUSE_FIELDS(data, strides)

  template <class... Index>
  __device__ int64_t offset(Index... indices) const {
    int64_t sum = 0;
    int axis = 0;
    ((sum += int64_t(int(indices)) * strides[axis++]), ...);
    return sum;
  }

  template <class... Index>
  __device__ T* at(Index... indices) const {
    return data + offset(indices...);
  }
};

// Elements along the last axis of a pool, which is updated in place and so cannot be copied into a better layout.
// A dense run is also aligned to the vectors that move it.
template <class T, bool kIsDense>
struct Run {
  T* first;
  int64_t stride;

  __device__ Run operator+(int i) const { return {first + (kIsDense ? i : i * stride), stride}; }
  __device__ T& operator[](int i) const { return *(*this + i).first; }

  // Sixteen bytes, or else zeros. A wait for copies must follow.
  __device__ void fetch(void* shared, bool exists) const {
    if constexpr (kIsDense) {
      ptx::copyOrClearAsync(shared, first, exists);
    } else {
      for (int i = 0; i < int(16 / sizeof(T)); ++i) static_cast<T*>(shared)[i] = exists ? (*this)[i] : T{};
    }
  }

  // Both ask the caches not to keep the bits.
  template <class Bits>
  __device__ Bits load() const {
    if constexpr (kIsDense) {
      return __ldcs(reinterpret_cast<const Bits*>(first));
    } else {
      Vector<T, sizeof(Bits) / sizeof(T)> elements;
      for (int i = 0; i < int(sizeof(Bits) / sizeof(T)); ++i) elements[i] = (*this)[i];
      return reinterpret_cast<Bits&>(elements);
    }
  }

  template <class Bits>
  __device__ void store(Bits bits) const {
    if constexpr (kIsDense) {
      __stcs(reinterpret_cast<Bits*>(first), bits);
    } else {
      for (int i = 0; i < int(sizeof(Bits) / sizeof(T)); ++i) (*this)[i] = reinterpret_cast<T*>(&bits)[i];
    }
  }
};

}  // namespace warpfuse::step
