// A block takes a row, which it reads three times; after the first, from the cache.
#include <warpfuse/any_view.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "sampling.cuh"

namespace warpfuse {
namespace {

constexpr int kThreads = 512;

struct Params {
  View<const float, 2> x;
  FloatView<2> out;
  int32_t columns;
  float scale;
  WARPFUSE_FIELDS(x, out, columns, scale)
};

__global__ void __launch_bounds__(kThreads) softmax(const __grid_constant__ Params p) {
  ptx::enterGrid();
  const auto* row = reinterpret_cast<const float4*>(p.x.at(blockIdx.x));
  auto forEachFour = [&](auto visit) {
#pragma unroll 4
    for (int i = threadIdx.x; i < p.columns / 4; i += kThreads) visit(row[i], 4 * i);
  };
  float most = -INFINITY, sum = 0;
  forEachFour([&](float4 x, int) { most = fmaxf(fmaxf(most, fmaxf(x.x, x.y)), fmaxf(x.z, x.w)); });
  most = scoreOf(largestInBlock(keyOf(most, 0)));
  auto weight = [&](float x) { return __expf((x - most) * p.scale); };
  forEachFour([&](float4 x, int) { sum += (weight(x.x) + weight(x.y)) + (weight(x.z) + weight(x.w)); });
  const float unit = 1 / blockSum(sum);
  forEachFour([&](float4 x, int at) {
    p.out.storeFour({weight(x.x) * unit, weight(x.y) * unit, weight(x.z) * unit, weight(x.w) * unit}, blockIdx.x, at);
  });
}

WARPFUSE_KERNELS() { addKernel("softmax", softmax, {kThreads}); }

}  // namespace
}  // namespace warpfuse
