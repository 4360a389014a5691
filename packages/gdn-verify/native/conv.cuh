// The depthwise causal convolution with SiLU. Drafts and prompts share this arithmetic, and so their bits.
#pragma once
#include "sequences.cuh"

namespace warpfuse {

constexpr int kConvThreads = 128;

__device__ inline float exactSilu(float sum) { return sum / (1.0f + expf(-sum)); }

// Arrays of `Taps` are aligned at their newest end; a shorter filter leaves their first places unused.
template <int Taps>
struct Filter {
  float weights[Taps], bias;

  __device__ float sumOf(const float (&window)[Taps], int unused) const {
    float sum = bias;
    for (int i = 0; i < Taps; ++i) sum = i < unused ? sum : fmaf(window[i], weights[i], sum);
    return sum;
  }
};

template <int Taps>
__device__ void slide(float (&window)[Taps], float input) {
  for (int i = 0; i < Taps; ++i) window[i] = i + 1 < Taps ? window[i + 1] : input;
}

struct ConvParams {
  Sequences sequences;
  Keeping keeping;
  FloatView<2> x, out;  // [tokens, channels]
  FloatView<2> weight;  // [channels, taps]
  FloatView<1> bias;    // [channels], or null
  FloatView<3> state;   // [pool, channels, columns]
  int32_t channels, taps, columns;
  uint32_t blocksPerSequence;
  WARPFUSE_FIELDS(sequences, keeping, x, out, weight, bias, state, channels, taps, columns, blocksPerSequence)

  template <int Taps>
  __device__ Filter<Taps> filterOf(int channel) const {
    Filter<Taps> filter;
    for (int i = 0; i < Taps; ++i) filter.weights[i] = weight(channel, max(i - (Taps - taps), 0));
    filter.bias = bias.data ? bias(channel) : 0;
    return filter;
  }

  // The tokens before a sequence's first, ready to slide.
  template <int Taps>
  __device__ void loadWindow(float (&window)[Taps], const Start& start, int channel) const {
    for (int i = 1; i < Taps; ++i)
      window[i] = state(start.slot, channel, start.accepted - 1 + max(i - 1 - (Taps - taps), 0));
  }
};

}  // namespace warpfuse
