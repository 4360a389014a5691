// convVerify. A thread takes one channel of one draft, or four where the operands are laid out as Qwen3.5's.
#include <warpfuse/ptx/grid.cuh>

#include "conv.cuh"

namespace warpfuse {
namespace {

constexpr int kMostWidth = 8;

// Whether this is one of the blocks that zero the rows of padding.
__device__ bool sweep(const ConvParams& p) {
  if (blockIdx.x >= p.sequences.sweepers) return false;
  p.sequences.sweep([&](int64_t row) {
    for (int channel = threadIdx.x; channel < p.channels; channel += kConvThreads) p.out.store(0, row, channel);
  });
  return true;
}

template <int Taps>
__global__ void convolveDrafts(const __grid_constant__ ConvParams p) {
  ptx::enterGrid();
  if (sweep(p)) return;
  const uint32_t block = blockIdx.x - p.sequences.sweepers;
  const int sequence = block / p.blocksPerSequence, channel = block % p.blocksPerSequence * kConvThreads + threadIdx.x;
  const Rows rows = p.sequences.rowsOf(sequence);
  if (channel >= p.channels || rows.count == 0) return;

  const int unused = Taps - p.taps;
  float window[Taps], inputs[kMostWidth];
  for (int t = 0; t < kMostWidth; ++t) inputs[t] = p.x(rows.first + min(t, rows.count - 1), channel);
  const Filter<Taps> filter = p.filterOf<Taps>(channel);
  const Start start = p.sequences.startOf(sequence);
  if (!start.isValid) return;
  p.loadWindow(window, start, channel);

  // The state keeps the window of the first token, and every later token.
#pragma unroll
  for (int t = 0; t < kMostWidth; ++t) {
    if (t >= rows.count) break;
    slide(window, inputs[t]);
    p.out.store(exactSilu(filter.sumOf(window, unused)), rows.first + t, channel);
    for (int i = t == 0 ? 1 : Taps - 1; i < Taps; ++i) {
      if (i > unused) p.state.store(window[i], start.slot, channel, t + i - 1 - unused);
    }
  }
  for (int i = p.taps - 2 + rows.count; i < p.columns; ++i) p.state.store(0, start.slot, channel, i);
}

// BF16, four taps, and an FP32 state whose channels are dense. The general form spends most of its time on addresses.
template <int Width>
__global__ void convolveDraftsInFours(const __grid_constant__ ConvParams p) {
  const uint32_t block = blockIdx.x - p.sequences.sweepers;
  const int sequence = block / p.blocksPerSequence;
  const int channel = 4 * (block % p.blocksPerSequence * kConvThreads + threadIdx.x);
  ptx::enterGrid();
  if (sweep(p) || channel >= p.channels) return;

  Filter<4> filters[4];
  for (int c = 0; c < 4; ++c) {
    const float4 four = p.weight.loadFour(channel + c, 0);
    filters[c] = {{four.x, four.y, four.z, four.w}, p.bias.data ? p.bias(channel + c) : 0};
  }
  const Rows rows = p.sequences.rowsOf(sequence);
  const Start start = p.sequences.startOf(sequence);
  if (rows.count == 0 || !start.isValid) return;

  using Four = Vector<float, 4>;
  auto* state = reinterpret_cast<Four*>(p.state.at(start.slot, channel, 0));
  const int64_t pitch = p.state.strides[2] / 4;
  Four earlier[3];
  uint2 inputs[Width];
  for (int i = 0; i < 3; ++i) earlier[i] = state[(start.accepted - 1 + i) * pitch];
  for (int t = 0; t < Width; ++t) {
    inputs[t] = *reinterpret_cast<const uint2*>(p.x.at(rows.first + min(t, rows.count - 1), channel));
  }
  state[0] = earlier[1], state[pitch] = earlier[2];

  float windows[4][4], sums[4];
  for (int i = 0; i < 12; ++i) windows[i % 4][1 + i / 4] = earlier[i / 4][i % 4];
#pragma unroll
  for (int t = 0; t < Width; ++t) {
    Four kept = {};
    if (t < rows.count) {
      for (int c = 0; c < 4; ++c) {
        const float2 pair = unpackPair<bfloat16>(c < 2 ? inputs[t].x : inputs[t].y);
        slide(windows[c], kept[c] = c % 2 ? pair.y : pair.x);
        sums[c] = filters[c].sumOf(windows[c], 0);
      }
      *reinterpret_cast<uint2*>(p.out.at(rows.first + t, channel)) = siluOfFour<bfloat16>(sums);
    }
    if (2 + t < p.columns) state[(2 + t) * pitch] = kept;
  }
}

WARPFUSE_KERNELS() {
  addKernel("conv.vectors.4", convolveDraftsInFours<4>, {kConvThreads});
  addKernel("conv.vectors.8", convolveDraftsInFours<8>, {kConvThreads});
  addKernel("conv.4", convolveDrafts<4>, {kConvThreads});
  addKernel("conv.8", convolveDrafts<8>, {kConvThreads});
}

}  // namespace
}  // namespace warpfuse
