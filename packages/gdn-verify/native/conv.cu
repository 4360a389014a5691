// convVerify and convPrefill: a depthwise causal convolution with SiLU. A thread takes one channel of one sequence.
#include <warpfuse/ptx/grid.cuh>

#include "sequences.cuh"

namespace warpfuse {
namespace {

constexpr int kThreads = 128;
constexpr int kChunk = 8;  // Tokens whose loads are in flight at once: a whole draft.

struct Params {
  Sequences sequences;
  FloatView<2> x, out;  // [tokens, channels]
  FloatView<2> weight;  // [channels, taps]
  FloatView<1> bias;    // [channels], or null
  FloatView<3> state;   // [pool, channels, columns]
  int32_t channels, taps, columns;
  uint32_t blocksPerSequence;
  WARPFUSE_FIELDS(sequences, x, out, weight, bias, state, channels, taps, columns, blocksPerSequence)
};

// Arrays of `Taps` are aligned at their newest end; a shorter filter leaves their first places unused.
template <int Taps>
__global__ void convolve(const __grid_constant__ Params p) {
  ptx::enterGrid();
  if (blockIdx.x < p.sequences.sweepers) {
    p.sequences.sweep([&](int64_t row) {
      for (int channel = threadIdx.x; channel < p.channels; channel += kThreads) p.out.store(0, row, channel);
    });
    return;
  }
  const uint32_t block = blockIdx.x - p.sequences.sweepers;
  const int sequence = block / p.blocksPerSequence, channel = block % p.blocksPerSequence * kThreads + threadIdx.x;
  const Rows rows = p.sequences.rowsOf(sequence);
  if (channel >= p.channels || rows.count == 0) return;

  const int unused = Taps - p.taps;
  float weights[Taps], window[Taps], inputs[kChunk];
  auto loadChunk = [&](int64_t done) {
    for (int t = 0; t < kChunk; ++t) inputs[t] = p.x(rows.first + min(done + t, int64_t(rows.count - 1)), channel);
  };
  loadChunk(0);
  for (int i = 0; i < Taps; ++i) weights[i] = p.weight(channel, max(i - unused, 0));
  const float bias = p.bias.data ? p.bias(channel) : 0;
  const Start start = p.sequences.startOf(sequence);
  if (!start.isValid) return;
  for (int i = 1; i < Taps; ++i) window[i] = p.state(start.slot, channel, start.accepted - 1 + max(i - 1 - unused, 0));

  // The state keeps the window of the first token that may be accepted, and every later token.
  // In a prefill that is the last token.
  const int firstKept = p.sequences.accepted.data ? 0 : rows.count - 1;
  for (int64_t done = 0; done < rows.count; done += kChunk) {
    if (done > 0) loadChunk(done);
#pragma unroll
    for (int t = 0; t < kChunk; ++t) {
      if (done + t >= rows.count) break;
      for (int i = 0; i < Taps; ++i) window[i] = i + 1 < Taps ? window[i + 1] : inputs[t];
      float sum = bias;
      for (int i = 0; i < Taps; ++i) sum = i < unused ? sum : fmaf(window[i], weights[i], sum);
      p.out.store(sum / (1.0f + expf(-sum)), rows.first + done + t, channel);

      const int64_t kept = done + t - firstKept;
      if (kept > 0) p.state.store(inputs[t], start.slot, channel, p.taps - 2 + kept);
      if (kept != 0) continue;
      for (int i = 1; i < Taps; ++i) {
        if (i > unused) p.state.store(window[i], start.slot, channel, i - 1 - unused);
      }
    }
  }
  for (int i = p.taps - 2 + rows.count - firstKept; i < p.columns; ++i) p.state.store(0, start.slot, channel, i);
}

WARPFUSE_KERNELS() {
  addKernel("conv.4", convolve<4>, {kThreads});
  addKernel("conv.8", convolve<8>, {kThreads});
}

}  // namespace
}  // namespace warpfuse
