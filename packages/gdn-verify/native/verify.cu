// gdnVerify: the recurrence over a sequence's draft tokens, with a snapshot of the state after each.
#include "snapshots.cuh"

namespace warpfuse {
namespace {

template <class Tile, template <class> class Snapshots>
__global__ void __launch_bounds__(kMostThreads, Tile::kBlocksPerSm) verify(const __grid_constant__ Params p) {
  extern __shared__ float4 memory[];
  auto* tokens = reinterpret_cast<Token<Tile::kKeys>*>(memory);  // [width]
  const Sequences& sequences = p.sequences;
  const Place place = p.place();
  Tile tile(p, place);
  Snapshots<Tile> snapshots(tile, tokens + sequences.width);
  p.prefetchAndEnterGrid(place);
  if (p.sweep()) return;

  // Lane t holds token t's slot, so the start slot costs a shuffle and not a second trip to memory.
  const Rows rows = sequences.rowsOf(place.sequence);
  if (rows.count == 0) return;
  const int64_t slots = sequences.slots(place.sequence, min(int(threadIdx.x % 32), sequences.width - 1));
  const int64_t accepted = sequences.accepted(place.sequence);
  const EarlyToken<Tile::kKeys> early(p, place, rows);
  const Start start = sequences.startAt(__shfl_sync(~0u, slots, int(accepted) - 1), accepted);

  if (start.isValid) snapshots.beginLoad(start.slot);
  early.stageAll(p, place, rows, tokens);
  p.prefetchForLaterBlock();
  snapshots.beforeBarrier();
  __syncthreads();
  if (!start.isValid) return;

  tile.widen(snapshots.finishLoad());
  for (int t = 0; t < rows.count; ++t) {
    tile.step(tokens[t], rows.first + t);
    const auto snapshot = tile.round();
    const int64_t slot = __shfl_sync(~0u, slots, t);
    if (sequences.isInPool(slot)) snapshots.store(slot, snapshot);
  }
}

struct Kernels {
  template <class Tile>
  static void add(const std::string& name) {
    addKernel("verify." + name, verify<Tile, DirectSnapshots>, {kMostThreads});
    if constexpr (Tile::kKeys == 128)
      addKernel("verify." + name + ".gathered", verify<Tile, GatheredSnapshots>, {kMostThreads});
  }
};

WARPFUSE_KERNELS() {
  addStateTiles<Kernels, float>("float32");
  addStateTiles<Kernels, bfloat16>("bfloat16");
}

}  // namespace
}  // namespace warpfuse
