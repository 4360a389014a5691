// The small kernels between the large ones. Each works in FP32 on four values at a time, and rounds once.
#include <warpfuse/any_view.cuh>
#include <warpfuse/block.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/math.cuh>
#include <warpfuse/warp.cuh>

namespace warpfuse {
namespace {

constexpr int kThreads = 128, kMostThreads = 1024;

struct Params {
  FloatView<3> x, y, out;     // [batch, rows, size]
  FloatView<2> scale, shift;  // [batch, size]
  Divisor rows, quads;
  int64_t batch;
  int32_t size;
  float eps, clip;
  float scaleOffset;  // Of a layer norm.
  WARPFUSE_FIELDS(x, y, out, scale, shift, rows, quads, batch, size, eps, clip, scaleOffset)
};

template <class Function, class... Fours>
__device__ float4 each(Function f, Fours... x) {
  return {f(x.x...), f(x.y...), f(x.z...), f(x.w...)};
}

__device__ float sumOf(float4 terms) { return (terms.x + terms.y) + (terms.z + terms.w); }

template <bool kIsLayerNorm>
struct Normed {
  float mean, factor, offset;

  __device__ float operator()(float x, float scale, float shift) const {
    return kIsLayerNorm ? (x - mean) * factor * (offset + scale) + shift : x * factor * scale;
  }
};

// `loadFour` in two steps, of which the first neither branches nor waits.
struct RawFour {
  uint2 low = {}, high = {};

  __device__ void load(const uint16_t* address, DType dtype) {
    low = reinterpret_cast<const uint2*>(address)[0],
    high = reinterpret_cast<const uint2*>(address)[dtype == DType::Float32];
  }

  __device__ float4 widen(DType dtype) const {
    if (dtype != DType::Float32) return unpackFour(dtype, low);
    return {__uint_as_float(low.x), __uint_as_float(low.y), __uint_as_float(high.x), __uint_as_float(high.y)};
  }
};

// Few rows: a block for each, with eight values a thread in registers. The rest of a longer row is read again.
template <bool kIsLayerNorm>
__global__ void __launch_bounds__(kMostThreads) normaliseInBlock(const __grid_constant__ Params p) {
  constexpr int kHeld = 2;
  const auto [batch, row] = p.rows.divide(blockIdx.x);
  const int first = 4 * threadIdx.x, step = 4 * blockDim.x;
  ptx::enterGrid();
  RawFour x[kHeld], scale[kHeld], shift[kHeld];
#pragma unroll
  for (int k = 0; k < kHeld; ++k) {
    const int i = first + k * step;
    if (i >= p.size) continue;
    x[k].load(p.x.at(batch, row, i), p.x.dtype), scale[k].load(p.scale.at(batch, i), p.scale.dtype);
    if (kIsLayerNorm) shift[k].load(p.shift.at(batch, i), p.shift.dtype);
  }
  auto forEachFour = [&](auto visit) {
#pragma unroll
    for (int k = 0; k < kHeld; ++k) {
      const int i = first + k * step;
      if (i < p.size) visit(i, x[k].widen(p.x.dtype), scale[k].widen(p.scale.dtype), shift[k].widen(p.shift.dtype));
    }
    for (int i = first + kHeld * step; i < p.size; i += step) {
      visit(i, p.x.loadFour(batch, row, i), p.scale.loadFour(batch, i),
            kIsLayerNorm ? p.shift.loadFour(batch, i) : float4{});
    }
  };
  auto meanOf = [&](auto term) {
    float sum = 0;
    forEachFour([&](int, float4 values, float4, float4) { sum += sumOf(each(term, values)); });
    return blockSum(sum) / p.size;
  };
  const float mean = kIsLayerNorm ? meanOf([](float it) { return it; }) : 0;
  if (kIsLayerNorm) __syncthreads();
  const float factor = rsqrtf(meanOf([&](float it) { return (it - mean) * (it - mean); }) + p.eps);
  forEachFour([&](int i, float4 values, float4 scales, float4 shifts) {
    p.out.storeFour(each(Normed<kIsLayerNorm>{mean, factor, p.scaleOffset}, values, scales, shifts), batch, row, i);
  });
}

// Many rows: a warp for each. Its later passes find the row in L1.
template <bool kIsLayerNorm>
__global__ void normalise(const __grid_constant__ Params p) {
  const auto [batch, row] = p.rows.divide(int64_t(blockIdx.x) * (kThreads / 32) + threadIdx.x / 32);
  const int first = threadIdx.x % 32 * 4;
  ptx::enterGrid();
  if (batch >= p.batch) return;
  auto meanOf = [&](auto term) {
    float sum = 0;
#pragma unroll 4
    for (int i = first; i < p.size; i += 128) sum += sumOf(each(term, p.x.loadFour(batch, row, i)));
    return warpSum(sum) / p.size;
  };
  const float mean = kIsLayerNorm ? meanOf([](float x) { return x; }) : 0;
  const float factor = rsqrtf(meanOf([&](float x) { return (x - mean) * (x - mean); }) + p.eps);
#pragma unroll 2
  for (int i = first; i < p.size; i += 128) {
    const float4 shift = kIsLayerNorm ? p.shift.loadFour(batch, i) : float4{};
    p.out.storeFour(each(Normed<kIsLayerNorm>{mean, factor, p.scaleOffset}, p.x.loadFour(batch, row, i),
                         p.scale.loadFour(batch, i), shift),
                    batch, row, i);
  }
}

enum Elementwise { kSilu, kTanh, kQuickGelu, kErfGelu, kGeglu, kScaledAdd };

template <Elementwise kKind>
__device__ float activated(float x) {
  if (kKind == kTanh) return tanhf(x);
  if (kKind == kQuickGelu) return x * ptx::sigmoid(1.702f * x);
  if (kKind == kErfGelu) return 0.5f * x * erfcf(-0.70710678f * x);
  return kKind == kGeglu ? ptx::gelu(x) : ptx::silu(x);
}

template <Elementwise kKind, bool kIsClipped = false>
__global__ void elementwise(const __grid_constant__ Params p) {
  const auto [line, quad] = p.quads.divide(int64_t(blockIdx.x) * kThreads + threadIdx.x);
  const auto [batch, row] = p.rows.divide(line);
  ptx::enterGrid();
  if (batch >= p.batch) return;
  float4 result = p.x.loadFour(batch, row, 4 * quad);
  if constexpr (kKind == kScaledAdd) {
    auto add = [](float x, float y, float scale) { return fmaf(y, scale, x); };
    result = each(add, result, p.y.loadFour(batch, row, 4 * quad), p.scale.loadFour(batch, 4 * quad));
  } else {
    result = each(activated<kKind>, result);
  }
  if constexpr (kKind == kGeglu)
    result = each([](float x, float y) { return x * y; }, result, p.y.loadFour(batch, row, 4 * quad));
  if constexpr (kIsClipped)
    result = each([&](float x) { return fabsf(x) > p.clip ? copysignf(p.clip, x) : x; }, result);
  p.out.storeFour(result, batch, row, 4 * quad);
}

WARPFUSE_KERNELS() {
  addKernel("rmsNorm", normalise<false>, {kThreads});
  addKernel("rmsNorm.block", normaliseInBlock<false>, {kMostThreads});
  for (const std::string name : {"layerNorm", "modulatedLayerNorm"}) {
    addKernel(name, normalise<true>, {kThreads});
    addKernel(name + ".block", normaliseInBlock<true>, {kMostThreads});
  }
  addKernel("silu", elementwise<kSilu>, {kThreads});
  addKernel("tanh", elementwise<kTanh>, {kThreads});
  addKernel("quickGelu", elementwise<kQuickGelu>, {kThreads});
  addKernel("erfGelu", elementwise<kErfGelu>, {kThreads});
  addKernel("geglu", elementwise<kGeglu>, {kThreads});
  addKernel("scaledAdd", elementwise<kScaledAdd>, {kThreads});
  addKernel("scaledAdd.clipped", elementwise<kScaledAdd, true>, {kThreads});
}

}  // namespace
}  // namespace warpfuse
