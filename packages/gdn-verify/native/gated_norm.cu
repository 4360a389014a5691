// gatedRmsNorm, a warp for each row, with one rounding at the end.
#include <warpfuse/any_view.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/warp.cuh>

namespace warpfuse {
namespace {

constexpr int kThreads = 128;
constexpr int kHeld = 4;  // Values a lane loads at once: all of its share of a 128-wide head.

struct Params {
  View<const uint16_t, 3> x, gate;  // [tokens, heads, size]
  View<uint16_t, 3> out;
  FloatView<1> weight;
  Divisor heads;
  int64_t rows;
  int32_t size;
  float eps;
  WARPFUSE_FIELDS(x, gate, out, weight, heads, rows, size, eps)
};

template <class T>
__global__ void gatedRmsNorm(const __grid_constant__ Params p) {
  ptx::enterGrid();
  const int64_t row = int64_t(blockIdx.x) * (kThreads / 32) + threadIdx.x / 32;
  if (row >= p.rows) return;
  const auto [token, head] = p.heads.divide(row);
  const T* x = reinterpret_cast<const T*>(p.x.at(token, head));
  const T* gate = reinterpret_cast<const T*>(p.gate.at(token, head));
  T* out = reinterpret_cast<T*>(p.out.at(token, head));
  const int lane = threadIdx.x % 32;

  float xs[kHeld], gates[kHeld], weights[kHeld];
  auto load = [&](int first) {
    for (int i = 0; i < kHeld; ++i) {
      int column = min(first + 32 * i, p.size - 1);
      xs[i] = x[column], gates[i] = gate[column], weights[i] = p.weight(column);
    }
  };
  load(lane);
  float squares = 0;
  for (int i = 0; i < kHeld; ++i) squares += lane + 32 * i < p.size ? xs[i] * xs[i] : 0;
  for (int column = lane + 32 * kHeld; column < p.size; column += 32) squares += float(x[column]) * float(x[column]);
  const float factor = 1.0f / sqrtf(warpSum(squares) / p.size + p.eps);

  for (int first = lane; first < p.size; first += 32 * kHeld) {
    if (first != lane) load(first);
    for (int i = 0; i < kHeld; ++i) {
      float silu = gates[i] / (1.0f + expf(-gates[i]));
      if (first + 32 * i < p.size) out[first + 32 * i] = xs[i] * factor * weights[i] * silu;
    }
  }
}

WARPFUSE_KERNELS() {
  addKernel("norm.bfloat16", gatedRmsNorm<bfloat16>, {kThreads});
  addKernel("norm.float16", gatedRmsNorm<float16>, {kThreads});
}

}  // namespace
}  // namespace warpfuse
