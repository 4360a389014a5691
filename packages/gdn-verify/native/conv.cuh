// The depthwise causal convolution with SiLU. Drafts and prompts share this arithmetic, and so their bits.
#pragma once
#include <warpfuse/ptx/math.cuh>

#include "sequences.cuh"

namespace warpfuse {

constexpr int kConvThreads = 128;

__device__ inline float exactSilu(float sum) { return sum / (1.0f + expf(-sum)); }

// The bits of exactSilu, which alone would take longer than the memory does. From -12 up, it and the approximation
// differ by less than 2^-19, so only a value that close to a tie needs it.
template <class T>
__device__ uint2 siluOfFour(const float (&sums)[4]) {
  auto round = [](const float (&x)[4], float factor) {
    return uint2{packPair<T>(x[0] * factor, x[1] * factor), packPair<T>(x[2] * factor, x[3] * factor)};
  };
  float values[4];
  for (int i = 0; i < 4; ++i) values[i] = ptx::silu(sums[i]);
  const uint2 below = round(values, 1 - 0x1p-19f), above = round(values, 1 + 0x1p-19f);
  const float least = fminf(fminf(sums[0], sums[1]), fminf(sums[2], sums[3]));
  if (below.x == above.x && below.y == above.y && least >= -12) return below;
  for (int i = 0; i < 4; ++i) values[i] = exactSilu(sums[i]);
  return round(values, 1);
}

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
  PromptFaults faults;  // Of a prefill alone.
  bool mayHoldDrafts;   // Whether a value past the window is a draft that was not committed.
  WARPFUSE_FIELDS(sequences, keeping, x, out, weight, bias, state, channels, taps, columns, blocksPerSequence, faults,
                  mayHoldDrafts)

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
