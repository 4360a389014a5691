// Group norm over an image with its channels last. A thread keeps to eight channels, and a block to every so many
// pixels. Sums are taken around each channel's first value, so that a large mean costs no precision.
#include <warpfuse/block.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/math.cuh>

#include "eight.cuh"

namespace warpfuse {
namespace {

constexpr int kThreads = 256;

struct Params {
  View<const uint16_t, 2> x;
  View<uint16_t, 2> out;
  FloatView<1> weight, bias;
  float2* partials;  // [blocks, channels]: the sum and the sum of squares.
  float2* factors;   // [channels]: the group's mean, and what multiplies the distance from it.
  int32_t pixels, channels, groupSize, blocks, hasSilu;
  float eps;
  WARPFUSE_FIELDS(x, out, weight, bias, partials, factors, pixels, channels, groupSize, blocks, hasSilu, eps)
};

struct Share {
  int rows, channel, first, step;

  __device__ explicit Share(const Params& p)
      : rows(kThreads / (p.channels / 8)), channel(threadIdx.x % (p.channels / 8) * 8), step(rows * p.blocks) {
    const int row = threadIdx.x / (p.channels / 8);
    first = row < rows ? blockIdx.x * rows + row : p.pixels;
  }

  __device__ Eight at(const Params& p, int pixel) const {
    return Eight::unpack<bfloat16>(loadVector(p.x.at(pixel) + channel));
  }
};

__global__ void __launch_bounds__(kThreads) sumChannels(const __grid_constant__ Params p) {
  __shared__ float2 ofThreads[8 * kThreads];
  const Share share(p);
  ptx::enterGrid();
  const Eight origin = share.at(p, 0);
  Eight sums = {}, squares = {};
#pragma unroll 4
  for (int pixel = share.first; pixel < p.pixels; pixel += share.step) {
    const Eight x = each([](float it, float first) { return it - first; }, share.at(p, pixel), origin);
    sums = each([](float sum, float it) { return sum + it; }, sums, x);
    squares = each([](float sum, float it) { return fmaf(it, it, sum); }, squares, x);
  }
  for (int i = 0; i < 8; ++i) ofThreads[8 * threadIdx.x + i] = {sums.x[i], squares.x[i]};
  __syncthreads();
  for (int channel = threadIdx.x; channel < p.channels; channel += kThreads) {
    float2 total = {};
    for (int i = channel; i < share.rows * p.channels; i += p.channels) {
      total = {total.x + ofThreads[i].x, total.y + ofThreads[i].y};
    }
    p.partials[blockIdx.x * p.channels + channel] = total;
  }
}

// A block for each group. It moves every channel's sums to the origin of the group's first.
__global__ void __launch_bounds__(kThreads) finishGroups(const __grid_constant__ Params p) {
  const int first = blockIdx.x * p.groupSize;
  ptx::enterGrid();
  auto originOf = [&](int channel) { return unpackPair<bfloat16>(p.x.at(0)[channel]).x; };
  float sum = 0, squares = 0;
  for (int i = threadIdx.x; i < p.blocks * p.groupSize; i += kThreads) {
    const int channel = first + i % p.groupSize;
    const float2 part = p.partials[i / p.groupSize * p.channels + channel];
    const float apart = originOf(channel) - originOf(first), all = i < p.groupSize ? apart * p.pixels : 0;
    sum += part.x + all, squares += part.y + apart * (2 * part.x + all);
  }
  const float count = float(p.pixels) * p.groupSize, mean = blockSum(sum) / count;
  __syncthreads();
  const float factor = rsqrtf(fmaxf(blockSum(squares) / count - mean * mean, 0) + p.eps);
  for (int channel = first + threadIdx.x; channel < first + p.groupSize; channel += kThreads) {
    p.factors[channel] = {originOf(first) + mean, factor * p.weight(channel)};
  }
}

__global__ void __launch_bounds__(kThreads) normalise(const __grid_constant__ Params p) {
  const Share share(p);
  ptx::enterGrid();
  Eight means, factors, biases;
  for (int i = 0; i < 8; ++i) {
    const float2 both = p.factors[share.channel + i];
    means.x[i] = both.x, factors.x[i] = both.y, biases.x[i] = p.bias(share.channel + i);
  }
  auto normed = [&](float x, float mean, float factor, float bias) {
    const float y = fmaf(x - mean, factor, bias);
    return p.hasSilu ? ptx::silu(y) : y;
  };
#pragma unroll 4
  for (int pixel = share.first; pixel < p.pixels; pixel += share.step) {
    const Eight y = each(normed, share.at(p, pixel), means, factors, biases);
    storeVector(p.out.at(pixel) + share.channel, y.pack<bfloat16>());
  }
}

WARPFUSE_KERNELS() {
  addKernel("groupNorm.sum", sumChannels, {kThreads});
  addKernel("groupNorm.finish", finishGroups, {kThreads});
  addKernel("groupNorm.normalise", normalise, {kThreads});
}

}  // namespace
}  // namespace warpfuse
