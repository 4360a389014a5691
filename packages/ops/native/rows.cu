// The small kernels between the large ones. Each works in FP32 on four values at a time, and rounds once.
#include <warpfuse/any_view.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/math.cuh>
#include <warpfuse/warp.cuh>

namespace warpfuse {
namespace {

constexpr int kThreads = 128;

struct Params {
  FloatView<3> x, y, out;     // [batch, rows, size]
  FloatView<2> scale, shift;  // [batch, size]
  Divisor rows, quads;
  int64_t batch;
  int32_t size;
  float eps;
  WARPFUSE_FIELDS(x, y, out, scale, shift, rows, quads, batch, size, eps)
};

template <class Function, class... Fours>
__device__ float4 each(Function f, Fours... x) {
  return {f(x.x...), f(x.y...), f(x.z...), f(x.w...)};
}

// A warp for each row. Its later passes find the row in L1.
template <bool kIsLayerNorm>
__global__ void normalise(const __grid_constant__ Params p) {
  const auto [batch, row] = p.rows.divide(int64_t(blockIdx.x) * (kThreads / 32) + threadIdx.x / 32);
  const int first = threadIdx.x % 32 * 4;
  ptx::enterGrid();
  if (batch >= p.batch) return;
  auto meanOf = [&](auto term) {
    float sum = 0;
#pragma unroll 4
    for (int i = first; i < p.size; i += 128) {
      const float4 terms = each(term, p.x.loadFour(batch, row, i));
      sum += (terms.x + terms.y) + (terms.z + terms.w);
    }
    return warpSum(sum) / p.size;
  };
  const float mean = kIsLayerNorm ? meanOf([](float x) { return x; }) : 0;
  const float factor = rsqrtf(meanOf([&](float x) { return (x - mean) * (x - mean); }) + p.eps);
#pragma unroll 2
  for (int i = first; i < p.size; i += 128) {
    auto result = [&](float x, float scale, float shift) {
      return kIsLayerNorm ? (x - mean) * factor * (1 + scale) + shift : x * factor * scale;
    };
    const float4 shift = kIsLayerNorm ? p.shift.loadFour(batch, i) : float4{};
    p.out.storeFour(each(result, p.x.loadFour(batch, row, i), p.scale.loadFour(batch, i), shift), batch, row, i);
  }
}

template <bool kIsScaledAdd>
__global__ void elementwise(const __grid_constant__ Params p) {
  const auto [line, quad] = p.quads.divide(int64_t(blockIdx.x) * kThreads + threadIdx.x);
  const auto [batch, row] = p.rows.divide(line);
  ptx::enterGrid();
  if (batch >= p.batch) return;
  float4 result = p.x.loadFour(batch, row, 4 * quad);
  if constexpr (kIsScaledAdd) {
    auto add = [](float x, float y, float scale) { return fmaf(y, scale, x); };
    result = each(add, result, p.y.loadFour(batch, row, 4 * quad), p.scale.loadFour(batch, 4 * quad));
  } else {
    result = each([](float x) { return ptx::silu(x); }, result);
  }
  p.out.storeFour(result, batch, row, 4 * quad);
}

WARPFUSE_KERNELS() {
  addKernel("rmsNorm", normalise<false>, {kThreads});
  addKernel("modulatedLayerNorm", normalise<true>, {kThreads});
  addKernel("silu", elementwise<false>, {kThreads});
  addKernel("scaledAdd", elementwise<true>, {kThreads});
}

}  // namespace
}  // namespace warpfuse
