// Eight neighbouring values in FP32, and their forms in memory. Loading and widening are two steps, so that a kernel
// can issue all its loads before it waits for one.
#pragma once
#include <warpfuse/any_view.cuh>

namespace warpfuse {

struct Eight {
  float x[8];

  template <class T>
  __device__ static Eight unpack(uint4 packed) {
    const float2 a = unpackPair<T>(packed.x), b = unpackPair<T>(packed.y);
    const float2 c = unpackPair<T>(packed.z), d = unpackPair<T>(packed.w);
    return {a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y};
  }

  template <class T>
  __device__ uint4 pack() const {
    return {packPair<T>(x[0], x[1]), packPair<T>(x[2], x[3]), packPair<T>(x[4], x[5]), packPair<T>(x[6], x[7])};
  }

  __device__ float squares() const {
    float sum = 0;
    for (float it : x) sum = fmaf(it, it, sum);
    return sum;
  }
};

template <class Function, class... Eights>
__device__ Eight each(Function f, const Eights&... operands) {
  Eight result;
#pragma unroll
  for (int i = 0; i < 8; ++i) result.x[i] = f(operands.x[i]...);
  return result;
}

__device__ inline uint4 loadVector(const void* address) { return *static_cast<const uint4*>(address); }
__device__ inline void storeVector(void* address, uint4 vector) { *static_cast<uint4*>(address) = vector; }

// Eight weights of any float dtype, as loaded.
struct RawEight {
  uint4 low = {}, high = {};

  __device__ void load(const FloatView<1>& weights, int column) {
    const uint16_t* address = weights.data + (column << (weights.dtype == DType::Float32));
    low = loadVector(address);
    if (weights.dtype == DType::Float32) high = loadVector(address + 8);
  }

  __device__ Eight widen(DType dtype) const {
    if (dtype == DType::Bfloat16) return Eight::unpack<bfloat16>(low);
    if (dtype == DType::Float16) return Eight::unpack<float16>(low);
    auto f = [](uint32_t bits) { return __uint_as_float(bits); };
    return {f(low.x), f(low.y), f(low.z), f(low.w), f(high.x), f(high.y), f(high.z), f(high.w)};
  }
};

// The factor of an RMS norm over a head of `size` values, which lie in `lanes` neighbouring lanes, a power of two.
// The whole warp must call it.
__device__ inline float headNormFactor(float squares, int lanes, int size, float eps) {
#pragma unroll
  for (int apart = 1; apart < 32; apart *= 2) {
    const float other = __shfl_xor_sync(~0u, squares, apart);
    if (apart < lanes) squares += other;
  }
  return rsqrtf(__fdividef(squares, size) + eps);
}

}  // namespace warpfuse
