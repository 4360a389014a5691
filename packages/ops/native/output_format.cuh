// The output stage of the fused operations. A format says how many neighbouring eights a thread must hold, and whether
// it needs the whole row. It is built before the grid is entered, and stores what every thread of a row hands it.
// Values past the row's end are zero.
#pragma once
#include <warpfuse/e4m3.cuh>
#include <warpfuse/int8.cuh>

#include "eight.cuh"
#include "row_maximum.cuh"

namespace warpfuse {

struct Output {
  View<void, 2> data;        // [rows, columns]
  View<uint16_t, 2> floats;  // Beside codes, the same values unquantised; may be null.
  View<float, 2> scale;      // [rows, scales in a row]
  Rotation rotation;
  WARPFUSE_FIELDS(data, floats, scale, rotation)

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
  static constexpr bool kScalesRow = false;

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
  static constexpr bool kScalesRow = true;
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

__device__ inline uint32_t largestOf(const Eight& values) {
  uint32_t largest = 0;
  for (float it : values.x) largest = max(largest, magnitudeBits(it));
  return largest;
}

__device__ inline uint2 fp8CodesOf(const Eight& values, const Fp8Scale& scale) {
  const float* x = values.x;
  return {scale.pack({x[0], x[1], x[2], x[3]}), scale.pack({x[4], x[5], x[6], x[7]})};
}

struct Fp8Format {
  static constexpr const char* kName = "fp8";
  static constexpr int kRun = 2;
  static constexpr bool kScalesRow = true;
  RowMaximum rowMaximum;

  __device__ explicit Fp8Format(int blocks) : rowMaximum(blocks) {}

  template <int kEights>
  __device__ void store(const Output& out, const Place<kEights>& place, const Eight (&values)[kEights]) const {
    uint32_t largest = 0;
#pragma unroll
    for (int k = 0; k < kEights; ++k) largest = max(largest, largestOf(values[k]));
    const Fp8Scale scale(rowMaximum(largest));
    if (place.first[0] == 0) *out.scale.at(place.row) = scale.stored();
#pragma unroll
    for (int k = 0; k < kEights; ++k) {
      auto* codes = reinterpret_cast<uint2*>(out.rowAt<uint8_t>(place.row) + place.first[k]);
      if (place.has(k)) *codes = fp8CodesOf(values[k], scale);
    }
  }
};

// The 128 values that share a scale lie in 8 neighbouring lanes, so no warp waits for another.
struct Fp8BlocksFormat {
  static constexpr const char* kName = "fp8Blocks";
  static constexpr int kRun = 2, kBlock = 128;
  static constexpr bool kScalesRow = false;

  __device__ explicit Fp8BlocksFormat(int) {}

  template <int kEights>
  __device__ void store(const Output& out, const Place<kEights>& place, const Eight (&values)[kEights]) const {
    uint32_t largest[kEights / kRun];
#pragma unroll
    for (int k = 0; k < kEights; k += kRun) largest[k / kRun] = max(largestOf(values[k]), largestOf(values[k + 1]));
#pragma unroll
    for (int apart = 1; apart < kBlock / (8 * kRun); apart *= 2) {
      for (uint32_t& it : largest) it = max(it, __shfl_xor_sync(~0u, it, apart));
    }
#pragma unroll
    for (int k = 0; k < kEights; k += kRun) {
      const Fp8Scale scale(largest[k / kRun]);
      const uint2 low = fp8CodesOf(values[k], scale), high = fp8CodesOf(values[k + 1], scale);
      if (!place.has(k)) continue;
      storeVector(out.rowAt<uint8_t>(place.row) + place.first[k], {low.x, low.y, high.x, high.y});
      if (place.first[k] % kBlock == 0) *out.scale.at(place.row, place.first[k] / kBlock) = scale.stored();
    }
  }
};

}  // namespace warpfuse
