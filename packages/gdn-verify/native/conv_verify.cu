// convVerify. A thread takes one channel of one draft.
#include <warpfuse/ptx/grid.cuh>

#include "conv.cuh"

namespace warpfuse {
namespace {

constexpr int kMostWidth = 8;

template <int Taps>
__global__ void convolveDrafts(const __grid_constant__ ConvParams p) {
  ptx::enterGrid();
  if (blockIdx.x < p.sequences.sweepers) {
    p.sequences.sweep([&](int64_t row) {
      for (int channel = threadIdx.x; channel < p.channels; channel += kConvThreads) p.out.store(0, row, channel);
    });
    return;
  }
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

WARPFUSE_KERNELS() {
  addKernel("conv.4", convolveDrafts<4>, {kConvThreads});
  addKernel("conv.8", convolveDrafts<8>, {kConvThreads});
}

}  // namespace
}  // namespace warpfuse
