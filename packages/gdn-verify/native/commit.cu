// convCommit and gdnCommitSnapshot: what the last accepted token left moves to where a prefill starts.
#include <warpfuse/ptx/grid.cuh>

#include "sequences.cuh"

namespace warpfuse {
namespace {

constexpr int kThreads = 256;

struct WindowParams {
  Sequences sequences;
  FloatView<3> state;  // [pool, channels, columns]
  int32_t channels, taps, columns;
  uint32_t blocksPerSequence;
  WARPFUSE_FIELDS(sequences, state, channels, taps, columns, blocksPerSequence)
};

// A thread takes one channel. Its columns only move down, so each is read before it is overwritten.
__global__ void commitWindow(const __grid_constant__ WindowParams p) {
  const int channel = blockIdx.x % p.blocksPerSequence * kThreads + threadIdx.x;
  ptx::enterGrid();
  const Start start = p.sequences.startOf(blockIdx.x / p.blocksPerSequence);
  if (channel >= p.channels || !start.isValid) return;
  for (int i = 0; i < p.columns; ++i) {
    const float kept = i < p.taps - 1 ? p.state(start.slot, channel, start.accepted - 1 + i) : 0;
    p.state.store(kept, start.slot, channel, i);
  }
}

struct SnapshotParams {
  Sequences sequences;
  View<char, 4> state;  // [pool, heads, rows, pieces], with strides in bytes.
  uint32_t heads, rows, pieces, blocksPerHead;
  WARPFUSE_FIELDS(sequences, state, heads, rows, pieces, blocksPerHead)
};

// A thread copies one piece of one head.
template <class Piece>
__global__ void commitSnapshot(const __grid_constant__ SnapshotParams p) {
  const uint32_t pair = blockIdx.x / p.blocksPerHead, index = blockIdx.x % p.blocksPerHead * kThreads + threadIdx.x;
  const int sequence = pair / p.heads, head = pair % p.heads;
  ptx::enterGrid();
  const Start start = p.sequences.startOf(sequence);
  const int64_t first = p.sequences.slots(sequence, 0);
  if (index >= p.rows * p.pieces || !start.isValid || !p.sequences.isInPool(first) || first == start.slot) return;
  auto pieceOf = [&](int64_t slot) {
    return reinterpret_cast<Piece*>(p.state.at(slot, head, index / p.pieces, index % p.pieces));
  };
  *pieceOf(first) = *pieceOf(start.slot);
}

WARPFUSE_KERNELS() {
  addKernel("commitWindow", commitWindow, {kThreads});
  addKernel("commitSnapshot.2", commitSnapshot<uint16_t>, {kThreads});
  addKernel("commitSnapshot.4", commitSnapshot<uint32_t>, {kThreads});
  addKernel("commitSnapshot.16", commitSnapshot<uint4>, {kThreads});
}

}  // namespace
}  // namespace warpfuse
