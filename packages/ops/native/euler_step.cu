// A warp takes one token.
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/view.cuh>
#include <warpfuse/warp.cuh>

namespace warpfuse {
namespace {

constexpr int kThreads = 128;

struct Params {
  View<const float, 2> x, velocity, negative;  // `negative` may be null.
  View<float, 2> out;
  int32_t rows, columns;
  float size, guidance;
  bool isBounded;
  WARPFUSE_FIELDS(x, velocity, negative, out, rows, columns, size, guidance, isBounded)
};

__global__ void eulerStep(const __grid_constant__ Params p) {
  const int row = blockIdx.x * (kThreads / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
  ptx::enterGrid();
  if (row >= p.rows) return;
  auto guided = [&](int i) {
    const float own = *p.velocity.at(row, i), other = p.negative.data ? *p.negative.at(row, i) : own;
    return fmaf(p.guidance, own - other, other);
  };
  float before = 0, after = 0;
  for (int i = lane; i < p.columns && p.isBounded; i += 32) {
    before += *p.velocity.at(row, i) * *p.velocity.at(row, i), after += guided(i) * guided(i);
  }
  const float factor = p.isBounded ? fminf(sqrtf(warpSum(before)) / (sqrtf(warpSum(after)) + 1e-8f), 1) : 1;
  for (int i = lane; i < p.columns; i += 32) *p.out.at(row, i) = fmaf(guided(i), factor * p.size, *p.x.at(row, i));
}

WARPFUSE_KERNELS() { addKernel("eulerStep", eulerStep, {kThreads}); }

}  // namespace
}  // namespace warpfuse
