// convPrefill. Only a prompt's first `taps - 1` tokens need its state. The grid's first blocks take those and renew the
// states; the others take tiles of `x`, whatever sequences these hold.
#include <warpfuse/ptx/grid.cuh>

#include "conv.cuh"

namespace warpfuse {
namespace {

constexpr int kWarpRows = 16, kTileRows = kWarpRows * kConvThreads / 32;

template <int Taps>
__device__ void convolveStart(const ConvParams& p) {
  const int sequence = blockIdx.x / p.blocksPerSequence;
  const int channel = blockIdx.x % p.blocksPerSequence * kConvThreads + threadIdx.x;
  const Rows rows = p.sequences.liveRowsOf(sequence);
  if (channel == 0 && rows.count == 0) p.faults.checkPadding(p.sequences, sequence);
  if (channel >= p.channels || rows.count == 0) return;

  const Start start = p.sequences.startOf(sequence);
  const Filter<Taps> filter = p.filterOf<Taps>(channel);
  float window[Taps];
  const float draft = p.state(start.slot, channel, min(p.taps, p.columns) - 1);
  p.loadWindow(window, start, channel);
#pragma unroll 1
  for (int t = 0; t < min(rows.count, p.taps - 1); ++t) {
    slide(window, p.x(rows.first + t, channel));
    p.out.store(exactSilu(filter.sumOf(window, Taps - p.taps)), rows.first + t, channel);
  }

  // In place, a column comes from a later one.
  auto storeStateAfter = [&](int tokens, int64_t slot) {
#pragma unroll 1
    for (int i = 0; i < p.columns; ++i) {
      const int token = tokens - (p.taps - 1) + i;
      const float value = token >= tokens ? 0
                          : token >= 0    ? p.x(rows.first + token, channel)
                                          : p.state(start.slot, channel, tokens + i);
      p.state.store(value, slot, channel, i);
    }
  };
  const Kept kept = p.keeping.of(p.sequences, sequence, rows);
  if (kept.tokens > 0 && kept.slot != start.slot) storeStateAfter(kept.tokens, kept.slot);
  storeStateAfter(rows.count, start.slot);
  p.faults.badIndex.raiseIf(kept.tokens == 0 && p.keeping.isAskedBy(sequence));
  p.faults.uncommitted.raiseIf(p.mayHoldDrafts && draft != 0);
}

// A warp's rows, as bits.
struct RowKinds {
  uint32_t live = 0, inner = 0;  // An inner row's whole window lies in its own sequence.

  __device__ RowKinds(const ConvParams& p, int64_t top) {
    for (int n = threadIdx.x % 32; n < p.sequences.batch; n += 32) {
      const Rows rows = p.sequences.liveRowsOf(n);
      live |= rows.maskFrom(top, kWarpRows);
      inner |= Rows{rows.first + p.taps - 1, rows.count - (p.taps - 1)}.maskFrom(top, kWarpRows);
    }
    live = __reduce_or_sync(~0u, live), inner = __reduce_or_sync(~0u, inner);
  }
};

// How a thread moves its neighbouring channels, and the filters that it takes.
template <class T>
struct FourChannels {
  static constexpr int kCount = 4, kTaps = 4;
  using Bits = uint2;

  static __device__ int unusedTaps(int) { return 0; }
  static __device__ float widen(Bits bits, int i) {
    const float2 pair = unpackPair<T>(i < 2 ? bits.x : bits.y);
    return i % 2 ? pair.y : pair.x;
  }
  static __device__ Bits activate(const float (&sums)[kCount]) { return siluOfFour<T>(sums); }
};

template <class T>
struct OneChannel {
  static constexpr int kCount = 1, kTaps = 8;
  using Bits = uint16_t;

  static __device__ int unusedTaps(int taps) { return kTaps - taps; }
  static __device__ float widen(Bits bits, int) { return unpackPair<T>(bits).x; }
  static __device__ Bits activate(const float (&sums)[kCount]) { return packPair<T>(exactSilu(sums[0]), 0); }
};

template <class Channels>
__device__ void convolveTile(const ConvParams& p, uint32_t tile) {
  using Bits = typename Channels::Bits;
  constexpr int kCount = Channels::kCount, kTaps = Channels::kTaps, kEarlier = kTaps - 1, kWidth = 32 * kCount;
  __shared__ Filter<kTaps> filters[kCount][32];
  const uint32_t across = (p.channels + kWidth - 1) / kWidth;
  const int left = tile % across * kWidth, channel = left + threadIdx.x % 32 * kCount;
  const int64_t top = int64_t(tile / across) * kTileRows + threadIdx.x / 32 * kWarpRows;
  const int rowsLeft = min(p.sequences.tokens - top, int64_t(kWarpRows)), above = min(top, int64_t(kEarlier));
  const Rows around{top - above, channel < p.channels ? above + rowsLeft : 0};
  const uint32_t present = around.maskFrom(top - kEarlier, kEarlier + kWarpRows);

  Bits inputs[kEarlier + kWarpRows] = {};
  const uint16_t* source = p.x.data + offsetOf(p.x.strides, top - kEarlier, channel);
#pragma unroll
  for (int i = 0; i < kEarlier + kWarpRows; ++i, source += p.x.strides[0]) {
    if (present >> i & 1) inputs[i] = *reinterpret_cast<const Bits*>(source);
  }
  if (threadIdx.x < kWidth) {
    filters[threadIdx.x % kCount][threadIdx.x / kCount] =
        p.filterOf<kTaps>(min(left + int(threadIdx.x), p.channels - 1));
  }
  const RowKinds kinds(p, top);
  const uint32_t results = kinds.inner & present >> kEarlier, zeros = ~kinds.live & present >> kEarlier;
  __syncthreads();

  Filter<kTaps> own[kCount];
  float windows[kCount][kTaps] = {}, sums[kCount];
  for (int c = 0; c < kCount; ++c) {
    own[c] = filters[c][threadIdx.x % 32];
    for (int i = 0; i < kEarlier; ++i) slide(windows[c], Channels::widen(inputs[i], c));
  }
  uint16_t* const first = p.out.data + offsetOf(p.out.strides, top, channel);
  uint16_t* target = first;
#pragma unroll
  for (int t = 0; t < kWarpRows; ++t, target += p.out.strides[0]) {
    for (int c = 0; c < kCount; ++c) {
      slide(windows[c], Channels::widen(inputs[kEarlier + t], c));
      sums[c] = own[c].sumOf(windows[c], Channels::unusedTaps(p.taps));
    }
    const Bits result = Channels::activate(sums);
    if (results >> t & 1) *reinterpret_cast<Bits*>(target) = result;
  }
  for (uint32_t rest = zeros; rest != 0; rest &= rest - 1)
    *reinterpret_cast<Bits*>(first + (__ffs(rest) - 1) * p.out.strides[0]) = {};
}

template <class Channels>
__global__ void __launch_bounds__(kConvThreads, kIsHopperBuild ? 0 : 1)
    convolvePrompts(const __grid_constant__ ConvParams p) {
  const uint32_t starts = p.sequences.batch * p.blocksPerSequence;
  ptx::enterGrid();
  if (blockIdx.x < starts) {
    convolveStart<Channels::kTaps>(p);
  } else {
    convolveTile<Channels>(p, blockIdx.x - starts);
  }
}

template <class T>
void add(const std::string& dtype) {
  addKernel("convPrefill." + dtype + ".vectors", convolvePrompts<FourChannels<T>>, {kConvThreads});
  addKernel("convPrefill." + dtype + ".channels", convolvePrompts<OneChannel<T>>, {kConvThreads});
}

WARPFUSE_KERNELS() {
  add<bfloat16>("bfloat16");
  add<float16>("float16");
}

}  // namespace
}  // namespace warpfuse
