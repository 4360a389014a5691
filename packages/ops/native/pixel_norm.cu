// An RMS norm over each pixel's channels. Pixels are narrow, so a few lanes share one, and hold it in registers.
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/math.cuh>

#include "eight.cuh"

namespace warpfuse {
namespace {

constexpr int kThreads = 256;
constexpr int kHeld = 5;  // Vectors of eight channels in each lane.

struct Params {
  View<const uint16_t, 2> x;
  View<uint16_t, 2> out;
  FloatView<1> weight;
  int32_t pixels, channels, laneBits, hasSilu;
  float eps;
  WARPFUSE_FIELDS(x, out, weight, pixels, channels, laneBits, hasSilu, eps)
};

__global__ void __launch_bounds__(kThreads) normalisePixels(const __grid_constant__ Params p) {
  const int lanes = 1 << p.laneBits;
  const int pixel = blockIdx.x * (kThreads >> p.laneBits) + (threadIdx.x >> p.laneBits);
  auto channelOf = [&](int k) { return 8 * (k * lanes + int(threadIdx.x & (lanes - 1))); };
  auto has = [&](int k) { return pixel < p.pixels && channelOf(k) < p.channels; };
  ptx::enterGrid();

  uint4 held[kHeld] = {};
#pragma unroll
  for (int k = 0; k < kHeld; ++k) {
    if (has(k)) held[k] = loadVector(p.x.at(pixel) + channelOf(k));
  }
  float squares = 0;
#pragma unroll
  for (const uint4& it : held) squares += Eight::unpack<bfloat16>(it).squares();
  const float factor = headNormFactor(squares, lanes, p.channels, p.eps);

  auto normed = [&](float x, float weight) {
    const float y = x * factor * weight;
    return p.hasSilu ? ptx::silu(y) : y;
  };
#pragma unroll
  for (int k = 0; k < kHeld; ++k) {
    if (!has(k)) continue;
    RawEight weight;
    weight.load(p.weight, channelOf(k));
    const Eight y = each(normed, Eight::unpack<bfloat16>(held[k]), weight.widen(p.weight.dtype));
    storeVector(p.out.at(pixel) + channelOf(k), y.pack<bfloat16>());
  }
}

WARPFUSE_KERNELS() { addKernel("pixelNorm", normalisePixels, {kThreads}); }

}  // namespace
}  // namespace warpfuse
