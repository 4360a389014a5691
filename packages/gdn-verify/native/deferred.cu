// gdnVerifyDeferred and gdnCommit: replay the accepted part of the log, store that one state, then log the new tokens.
// A commit is the same with no new tokens.
//
// The log is [pool, heads, parts, width, steps * entry]. A part is 64 value columns and belongs to one block, which
// reads its old entries before it writes the new. An entry is the key, the part's update, the decay, and 1 if it is in
// use. With room for several steps, accepted entries stay in the log until the next draft would not fit, and only then
// is the state stored. The first entry counts those that stay.
#include <warpfuse/ptx/barrier.cuh>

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
  static constexpr int kVectors = sizeof(Entry<Keys>) / 16;

  const Params& p;
  float* part;

  __device__ auto entryAt(uint32_t t) const {
    const int64_t pitch = p.log.strides[4], size = p.keys + kPartValues + kTailFloats;
    float* first = part + (p.logSteps == 1 ? t : t / p.logSteps) * p.log.strides[3];
    if (p.logSteps > 1) first += t % p.logSteps * size * pitch;
    return [=](int i) -> float& { return first[i * pitch]; };
  }

  // In a dense log, an entry lies as it does in shared memory.
  __device__ float4* vectorsAt(int t) const { return reinterpret_cast<float4*>(part) + t * kVectors; }

  __device__ float& settled() const { return entryAt(0)(p.keys + kPartValues + 2); }
  __device__ int mostSettled() const { return (p.logSteps - 1) * p.sequences.width; }

  // A wait for copies must follow.
  __device__ void read(int t, Entry<Keys>& entry) const {
    const int lane = threadIdx.x % 32;
    if (p.isLogDense) {
#pragma unroll
      for (int i = 0; i < kVectors; i += 32)
        ptx::copyAsyncIf(reinterpret_cast<float4*>(&entry) + i + lane, vectorsAt(t) + i + lane, i + lane < kVectors);
      return;
    }
    const auto at = entryAt(t);
    auto* floats = reinterpret_cast<float*>(&entry);
#pragma unroll 1
    for (int i = lane; i < 4 * kVectors; i += 32) {
      if (p.keys <= i && i < Keys) {
        floats[i] = 0;
      } else {
        ptx::copyWordAsync(floats + i, &at(i < Keys ? i : i - Keys + p.keys));
      }
    }
  }

  // By now the token's values have been replaced by its update.
  __device__ void write(int t, const Token<Keys>& token, bool isInUse) const {
    const int lane = threadIdx.x % 32;
    if (p.isLogDense) {
      auto put = [&](int i, float4 four) { vectorsAt(t)[i] = isInUse ? four : float4{}; };
      for (int i = 0; i < Keys / 4; i += 32) put(i + lane, reinterpret_cast<const float4*>(token.key)[i + lane]);
      float4 rest = lane == kPartValues / 4 ? float4{token.decay, 1} : float4{};
      if (lane < kPartValues / 4) rest = reinterpret_cast<const float4*>(token.values)[lane];
      if (Keys / 4 + lane < kVectors) put(Keys / 4 + lane, rest);
      return;
    }
    const auto at = entryAt(t);
    for (int i = 0; i < Keys / 32; ++i) {
      if (32 * i + lane < p.keys) at(32 * i + lane) = isInUse ? token.key[32 * i + lane] : 0;
    }
    for (int i = 0; i < kPartValues; i += 32) at(p.keys + i + lane) = isInUse ? token.values[i + lane] : 0;
    if (lane < kTailFloats) at(p.keys + kPartValues + lane) = !isInUse ? 0 : lane == 0 ? token.decay : lane == 1;
  }
};

template <class Tile, template <class> class Snapshots, bool kIsCommit>
__global__ void __launch_bounds__(kMostThreads, Tile::kBlocksPerSm) deferred(const __grid_constant__ Params p) {
  constexpr int kKeys = Tile::kKeys;
  extern __shared__ float4 memory[];
  const Sequences& sequences = p.sequences;
  auto* tokens = reinterpret_cast<Token<kKeys>*>(memory);                     // [width]
  auto* entries = reinterpret_cast<Entry<kKeys>*>(tokens + sequences.width);  // [steps * width]
  const Place place = p.place();
  const int warp = threadIdx.x / 32, warps = blockDim.x / 32;
  Tile tile(p, place);
  Snapshots<Tile> snapshots(tile, entries + p.logSteps * sequences.width);
  p.prefetchAndEnterGrid(place);
  if (p.sweep()) return;

  const Rows rows = kIsCommit ? Rows{} : sequences.rowsOf(place.sequence);
  if (!kIsCommit && rows.count == 0) return;
  const Start start = sequences.startAt(sequences.slots(place.sequence, 0), sequences.accepted(place.sequence));
  const Log<kKeys> log{p, p.log.at(start.slot, place.head, place.part)};
  // The first entries do not wait for their count.
  auto beginLoads = [&] {
    if (warp < log.mostSettled() + start.accepted) log.read(warp, entries[warp]);
    snapshots.beginLoad(start.slot);
  };
  if constexpr (kIsCommit) {
    if (start.isValid) beginLoads();
  } else {
    const EarlyToken<kKeys> early(p, place, rows);
    if (start.isValid) beginLoads();
    early.stageAll(p, place, rows, tokens);
  }
  if (!start.isValid) return;
  const float count = p.logSteps > 1 ? log.settled() : 0;
  const int wanted = min(max(int(count), 0), log.mostSettled()) + start.accepted;
#pragma unroll 1
  for (int t = warp + warps; t < wanted; t += warps) log.read(t, entries[t]);
  ptx::commitCopies();
  p.prefetchForLaterBlock();
  ptx::waitForCopies<0>();
  __syncthreads();

  tile.widen(snapshots.finishLoad());
  int settled = 0;
  for (; settled < wanted && entries[settled].isInUse(); ++settled) {
    tile.apply(entries[settled].key, entries[settled].decay(), Tile::fourAt(entries[settled].update, tile.column));
    tile.round();
  }
  if (settled > (kIsCommit ? 0 : log.mostSettled())) {
    snapshots.storeOnce(start.slot, tile.round());
    settled = 0;
  }
  for (int t = 0; t < rows.count; ++t) {
    const Four update = tile.step(tokens[t], rows.first + t);
    tile.round();
    __syncwarp();
    if (Tile::keyLane() == 0) *reinterpret_cast<Four*>(tokens[t].values + tile.column) = update;
  }
  __syncthreads();
#pragma unroll 1
  for (int t = warp; t < (kIsCommit ? p.logSteps : 1) * sequences.width; t += warps)
    log.write(settled + t, tokens[kIsCommit ? 0 : t], t < rows.count);
  if (settled > 0 && threadIdx.x == 0) log.settled() = settled;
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
