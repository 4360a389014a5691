// The output stage of the fused operations. A format says how many neighbouring eights a thread must hold, is built
// before the grid is entered, and stores what every thread of a row hands it. Values past the row's end are zero.
#pragma once
#include <warpfuse/int8.cuh>

#include "eight.cuh"
#include "row_maximum.cuh"

namespace warpfuse {

struct Output {
  View<void, 2> data;  // [rows, columns]
  View<float, 1> scale;
  Rotation rotation;
  WARPFUSE_FIELDS(data, scale, rotation)

  template <class T>
  __device__ T* rowAt(int row) const {
    return static_cast<T*>(data.data) + row * data.strides[0];
  }
};

// Where a thread's eights lie.
template <int kEights>
struct Place {
  int row, columns;
  int first[kEights];

  __device__ bool has(int k) const { return first[k] < columns; }
};

template <class T>
struct FloatFormat {
  static constexpr const char* kName = "float";
  static constexpr int kRun = 1;

  __device__ explicit FloatFormat(int) {}

  template <int kEights>
  __device__ void store(const Output& out, const Place<kEights>& place, const Eight (&values)[kEights]) const {
#pragma unroll
    for (int k = 0; k < kEights; ++k) {
      if (place.has(k)) storeVector(out.rowAt<T>(place.row) + place.first[k], values[k].template pack<T>());
    }
  }
};

struct Int8Format {
  static constexpr const char* kName = "int8";
  static constexpr int kRun = 2;
  RowMaximum rowMaximum;

  __device__ explicit Int8Format(int blocks) : rowMaximum(blocks) {}

  template <int kEights>
  __device__ void store(const Output& out, const Place<kEights>& place, const Eight (&values)[kEights]) const {
    extern __shared__ float4 exchange[];
    alignas(16) Sixteen runs[kEights / 2];
    uint32_t largest = 0;
#pragma unroll
    for (int k = 0; k < kEights / 2; ++k) {
      for (int i = 0; i < 16; ++i) runs[k].x[i] = values[2 * k + i / 8].x[i % 8];
      if (out.rotation.group > 1) runs[k].rotate(out.rotation, &exchange->x);
      largest = max(largest, runs[k].largest());
    }
    const RowScale scale(rowMaximum(largest));
    if (place.first[0] == 0) *out.scale.at(place.row) = scale.stored();
#pragma unroll
    for (int k = 0; k < kEights / 2; ++k)
      runs[k].store(out.rowAt<int8_t>(place.row), place.first[2 * k], place.columns, scale);
  }
};

}  // namespace warpfuse
