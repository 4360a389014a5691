// gdnPrefill: the recurrence over a prompt of any length, a chunk of tokens at a time. The state is stored once.
#include "state_tile.cuh"

namespace warpfuse {
namespace {

constexpr int kChunk = 16;

template <class Tile>
__global__ void __launch_bounds__(kMostThreads, 1) prefill(const __grid_constant__ Params p) {
  __shared__ Token<Tile::kKeys> tokens[kChunk];
  const Place place = p.place();
  ptx::enterGrid();
  if (blockIdx.x == 0) p.faults.checkAll(p.sequences, {});
  if (p.sweep()) return;
  const Rows rows = p.sequences.rowsOf(place.sequence);
  const Start start = p.sequences.startOf(place.sequence);
  if (rows.count == 0 || !start.isValid) return;

  Tile tile(p, place);
  tile.widen(tile.load(start.slot));
  for (int64_t done = 0; done < rows.count; done += kChunk) {
    const Rows chunk{rows.first + done, min(int(rows.count - done), kChunk)};
    stageTokens(p, place, chunk, tokens, 0);
    __syncthreads();
    for (int t = 0; t < chunk.count; ++t) {
      tile.step(tokens[t], chunk.first + t);
      tile.round();
    }
    __syncthreads();
  }
  tile.store(start.slot, tile.round());
}

// The state moves once, so strided access serves every layout.
template <class State>
void addState(const std::string& name) {
  addKernel("prefill." + name + ".strided.128x8", prefill<StateTile<State, Order::Strided, 128, 8>>, {kMostThreads});
  addKernel("prefill." + name + ".strided.256x8", prefill<StateTile<State, Order::Strided, 256, 8>>, {kMostThreads});
}

WARPFUSE_KERNELS() {
  addState<float>("float32");
  addState<bfloat16>("bfloat16");
}

}  // namespace
}  // namespace warpfuse
