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

  const Rows rows = sequences.rowsOf(place.sequence);
  if (rows.count == 0) return;
  const Draft draft = sequences.draftOf(place.sequence);
  const EarlyToken<Tile::kKeys> early(p, place, rows);
  const Start start = sequences.startOf(draft);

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
    const int64_t slot = draft.slotOf(t);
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
