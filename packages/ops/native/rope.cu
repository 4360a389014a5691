// Rotary embedding of neighbouring pairs or of halves, after an RMS norm if there is a weight. Sixteen lanes take one
// head.
#include <warpfuse/any_view.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/warp.cuh>

namespace warpfuse {
namespace {

constexpr int kThreads = 128, kLanes = 16, kQuads = 2;

struct Params {
  FloatView<4> x, out;            // [batch, tokens, heads, size]
  View<const float, 2> cos, sin;  // [tokens, size / 2]
  FloatView<1> weight;            // May be null.
  Divisor heads, tokens;
  int64_t batch;
  int32_t size;
  float eps;
  bool pairsHalves;
  WARPFUSE_FIELDS(x, out, cos, sin, weight, heads, tokens, batch, size, eps, pairsHalves)
};

__global__ void rope(const __grid_constant__ Params p) {
  const auto [line, head] = p.heads.divide(int64_t(blockIdx.x) * (kThreads / kLanes) + threadIdx.x / kLanes);
  const auto [batch, token] = p.tokens.divide(line);
  auto columnOf = [&](int quad) {
    return quad * (p.pairsHalves ? p.size / 2 : 4 * kLanes) + 4 * int(threadIdx.x % kLanes);
  };
  auto isInside = [&](int quad) { return batch < p.batch && columnOf(p.pairsHalves ? 1 : quad) < p.size; };
  ptx::enterGrid();

  float4 x[kQuads] = {};
  float squares = 0;
  for (int i = 0; i < kQuads; ++i) {
    if (isInside(i)) x[i] = p.x.loadFour(batch, token, head, columnOf(i));
  }
  for (const float4& it : x) squares += it.x * it.x + it.y * it.y + it.z * it.z + it.w * it.w;
  const float factor = rsqrtf(warpSum<kLanes>(squares) / p.size + p.eps);
  for (int i = 0; i < kQuads && isInside(i) && p.weight.data; ++i) {
    const float4 y = x[i], w = p.weight.loadFour(columnOf(i));
    x[i] = {y.x * factor * w.x, y.y * factor * w.y, y.z * factor * w.z, y.w * factor * w.w};
  }
  for (int i = 0; i < kQuads && isInside(i); ++i) {
    const float4 y = x[i];
    if (p.pairsHalves) {
      auto turned = [&](float own, float other, int j) {
        return own * p.cos.at(token)[columnOf(0) + j] + (i ? other : -other) * p.sin.at(token)[columnOf(0) + j];
      };
      const float4 z = x[1 - i];
      p.out.storeFour({turned(y.x, z.x, 0), turned(y.y, z.y, 1), turned(y.z, z.z, 2), turned(y.w, z.w, 3)}, batch,
                      token, head, columnOf(i));
      continue;
    }
    const float2 c = *reinterpret_cast<const float2*>(p.cos.at(token, columnOf(i) / 2));
    const float2 s = *reinterpret_cast<const float2*>(p.sin.at(token, columnOf(i) / 2));
    const float4 turned{y.x * c.x - y.y * s.x, y.y * c.x + y.x * s.x, y.z * c.y - y.w * s.y, y.w * c.y + y.z * s.y};
    p.out.storeFour(turned, batch, token, head, columnOf(i));
  }
}

WARPFUSE_KERNELS() { addKernel("rope", rope, {kThreads}); }

}  // namespace
}  // namespace warpfuse
