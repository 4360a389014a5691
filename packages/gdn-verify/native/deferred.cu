// gdnVerifyDeferred and gdnCommit: replay the accepted part of the log, store that one state, then log the new tokens.
// A commit is the same with no new tokens.
//
// The log is [pool, heads, parts, width, entry]. A part is 64 value columns and belongs to one block, which reads its
// old entries before it writes the new. An entry is the key, the part's update, the decay, and 1 if it is in use.
#include "snapshots.cuh"

namespace warpfuse {
namespace {

constexpr int kPartValues = 64;
constexpr int kTailFloats = 8;  // Ends an entry on a sector.

template <int Keys>
struct alignas(16) Entry {
  float key[Keys], update[kPartValues], tail[kTailFloats];

  __device__ float decay() const { return tail[0]; }
  __device__ bool isInUse() const { return tail[1] != 0; }
};

// One block's part of the log. A warp moves one entry at a time.
template <int Keys>
struct Log {
  const Params& p;
  float* part;

  __device__ float& at(int entry, int i) const { return part[entry * p.log.strides[3] + i * p.log.strides[4]]; }

  __device__ void read(int t, Entry<Keys>& entry) const {
    const int lane = threadIdx.x % 32;
    float key[Keys / 32], update[kPartValues / 32];
    for (int i = 0; i < Keys / 32; ++i) key[i] = 32 * i + lane < p.keys ? at(t, 32 * i + lane) : 0;
    for (int i = 0; i < kPartValues / 32; ++i) update[i] = at(t, p.keys + 32 * i + lane);
    const float tail = at(t, p.keys + kPartValues + lane % kTailFloats);
    for (int i = 0; i < Keys / 32; ++i) entry.key[32 * i + lane] = key[i];
    for (int i = 0; i < kPartValues / 32; ++i) entry.update[32 * i + lane] = update[i];
    if (lane < kTailFloats) entry.tail[lane] = tail;
  }

  // By now the token's values have been replaced by its update.
  __device__ void write(int t, const Token<Keys>& token, bool isInUse) const {
    const int lane = threadIdx.x % 32;
    for (int i = 0; i < Keys / 32; ++i) {
      if (32 * i + lane < p.keys) at(t, 32 * i + lane) = isInUse ? token.key[32 * i + lane] : 0;
    }
    for (int i = 0; i < kPartValues; i += 32) at(t, p.keys + i + lane) = isInUse ? token.values[i + lane] : 0;
    if (lane < kTailFloats) at(t, p.keys + kPartValues + lane) = !isInUse ? 0 : lane == 0 ? token.decay : lane == 1;
  }
};

template <class Tile, template <class> class Snapshots, bool kIsCommit>
__global__ void __launch_bounds__(kMostThreads, Tile::kBlocksPerSm) deferred(const __grid_constant__ Params p) {
  constexpr int kKeys = Tile::kKeys;
  extern __shared__ float4 memory[];
  const Sequences& sequences = p.sequences;
  auto* tokens = reinterpret_cast<Token<kKeys>*>(memory);                     // [width]
  auto* entries = reinterpret_cast<Entry<kKeys>*>(tokens + sequences.width);  // [width]
  const Place place = p.place();
  const int warp = threadIdx.x / 32, warps = blockDim.x / 32;
  Tile tile(p, place);
  Snapshots<Tile> snapshots(tile, entries + sequences.width);
  p.prefetchAndEnterGrid(place);
  if (p.sweep()) return;

  const Rows rows = kIsCommit ? Rows{} : sequences.rowsOf(place.sequence);
  if (!kIsCommit && rows.count == 0) return;
  const Start start = sequences.startAt(sequences.slots(place.sequence, 0), sequences.accepted(place.sequence));
  const Log<kKeys> log{p, p.log.at(start.slot, place.head, place.part)};
  if constexpr (kIsCommit) {
    if (start.isValid) snapshots.beginLoad(start.slot);
  } else {
    const EarlyToken<kKeys> early(p, place, rows);
    if (start.isValid) snapshots.beginLoad(start.slot);
    early.stageAll(p, place, rows, tokens);
  }
  if (!start.isValid) return;
#pragma unroll 1
  for (int t = warp; t < start.accepted; t += warps) log.read(t, entries[t]);
  p.prefetchForLaterBlock();
  snapshots.beforeBarrier();
  __syncthreads();

  tile.widen(snapshots.finishLoad());
  auto isReplayed = [&](int t) { return t < start.accepted && entries[t].isInUse(); };
  for (int t = 0; isReplayed(t); ++t) {
    if (t > 0) tile.round();
    tile.apply(entries[t].key, entries[t].decay(), Tile::fourAt(entries[t].update, tile.column));
  }
  if (isReplayed(0)) snapshots.storeOnce(start.slot, tile.round());
  for (int t = 0; t < rows.count; ++t) {
    const Four update = tile.step(tokens[t], rows.first + t);
    tile.round();
    __syncwarp();
    if (Tile::keyLane() == 0) *reinterpret_cast<Four*>(tokens[t].values + tile.column) = update;
  }
  __syncthreads();
#pragma unroll 1
  for (int t = warp; t < sequences.width; t += warps) log.write(t, tokens[t], t < rows.count);
}

struct Kernels {
  template <class Tile>
  static void add(const std::string& name) {
    addKernel("deferred." + name, deferred<Tile, DirectSnapshots, false>, {kMostThreads});
    if constexpr (Tile::kKeys == 128) {
      addKernel("deferred." + name + ".gathered", deferred<Tile, GatheredSnapshots, false>, {kMostThreads});
    }
    if constexpr (Tile::kValues == 8)
      addKernel("commit." + name, deferred<Tile, DirectSnapshots, true>, {kMostThreads});
  }
};

WARPFUSE_KERNELS() {
  addStateTiles<Kernels, float>("float32");
  addStateTiles<Kernels, bfloat16>("bfloat16");
}

}  // namespace
}  // namespace warpfuse
