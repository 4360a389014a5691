// Joins attention results over disjoint sets of keys: the splits of one call, or the two sides of mergeAttention.
// A warp takes one row of one head, and reads all of it before it writes, so it may run in place.
#include <warpfuse/any_view.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/warp.cuh>

namespace warpfuse {
namespace {

constexpr int kThreads = 128;

struct Attention {
  FloatView<4> out;    // [parts * batch, rows, heads, size]
  View<float, 3> lse;  // [parts * batch, heads, rows]
  int32_t parts;
  WARPFUSE_FIELDS(out, lse, parts)
};

struct Params {
  Attention sides[2], merged;
  Divisor heads, rows;
  int64_t batch;
  int32_t size;
  WARPFUSE_FIELDS(sides, merged, heads, rows, batch, size)
};

__global__ void merge(const __grid_constant__ Params p) {
  const auto [token, head] = p.heads.divide(int64_t(blockIdx.x) * (kThreads / 32) + threadIdx.x / 32);
  const auto [batch, row] = p.rows.divide(token);
  const int lane = threadIdx.x % 32;
  ptx::enterGrid();
  if (batch >= p.batch) return;
  auto lseOf = [&](const Attention& side, int part) { return *side.lse.at(part * p.batch + batch, head, row); };

  float most = -INFINITY, sum = 0;
  for (const Attention& side : p.sides) {
    for (int part = lane; part < side.parts; part += 32) most = fmaxf(most, lseOf(side, part));
  }
  most = warpMax(most);
  auto weightOf = [&](float lse) { return lse == -INFINITY ? 0.0f : expf(lse - most); };
  for (const Attention& side : p.sides) {
    for (int part = lane; part < side.parts; part += 32) sum += weightOf(lseOf(side, part));
  }
  sum = warpSum(sum);

  const float factor = sum == 0 ? 0 : 1 / sum;
  for (int column = 4 * lane; column < p.size; column += 128) {
    float4 total{};
    for (const Attention& side : p.sides) {
#pragma unroll 4
      for (int part = 0; part < side.parts; ++part) {
        const float4 x = side.out.loadFour(part * p.batch + batch, row, head, column);
        const float w = weightOf(lseOf(side, part)) * factor;
        if (w != 0)
          total = {fmaf(w, x.x, total.x), fmaf(w, x.y, total.y), fmaf(w, x.z, total.z), fmaf(w, x.w, total.w)};
      }
    }
    p.merged.out.storeFour(total, batch, row, head, column);
  }
  __syncwarp();
  if (lane == 0) *p.merged.lse.at(batch, head, row) = most + logf(sum);
}

WARPFUSE_KERNELS() { addKernel("merge", merge, {kThreads}); }

}  // namespace
}  // namespace warpfuse
