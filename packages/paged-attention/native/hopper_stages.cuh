// The Hopper kernel's shared memory, and the producer that fills it with pages.
#pragma once
#include <warpfuse/ptx/cache.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/tma.cuh>
#include <warpfuse/ptx/wgmma.cuh>
#include <warpfuse/ring.cuh>

#include "rows.cuh"

namespace warpfuse {

// A cache as [pages, groups of 8 rows, panels, 8 rows, 64 columns]. Heads lie along the panels or along the groups.
struct Cache {
  CUtensorMap map;
  int32_t panelsPerHead, groupsPerHead;
  WARPFUSE_FIELDS(map, panelsPerHead, groupsPerHead)

  struct Box {
    int32_t at[5];
  };

  // TMA fills the box of page -1 with zeros.
  __device__ Box boxOf(int page, int row, int head) const {
    return {0, 0, head * panelsPerHead, head * groupsPerHead + row / 8, page};
  }
};

struct HopperParams {
  Cache k, v;
  Problem problem;
  int32_t earlyTiles;  // Prefetched while the previous kernel still runs.
  WARPFUSE_FIELDS(k, v, problem, earlyTiles)
};

// One consumer warpgroup serves few rows, and splits keys; two serve many rows, and take whole items.
// If `IsWidened`, four warps fill each tile from FP8 codes, which need room of their own.
template <class T, int HeadSize, int Groups, bool IsWidened = false>
struct Stages {
  using Element = T;
  static constexpr int kHeadSize = HeadSize, kValueSize = HeadSize, kGroups = Groups, kHeldSteps = 0;
  static constexpr int kTileRows = 64 * Groups, kWarps = 4 * Groups;
  // At 256, 80 keys are the most that fit, and with 64 the scores would use all of shared memory's bandwidth.
  static constexpr int kTileKeys = IsWidened ? 4 * kRunKeys : HeadSize < 256 ? 128 : Groups == 2 ? 80 : 64;
  static constexpr int kDepth = HeadSize == 256 && (Groups == 2 || IsWidened) ? 2 : 3, kWorks = 4;
  static constexpr bool kSplitsKeys = Groups == 1;
  using KeyTile = Tile<kTileKeys, HeadSize>;

  Tile<kTileRows, HeadSize> queries;
  KeyTile keys[kDepth], values[kDepth];
  Work works[kWorks];
  Ring<kWorks> workRing;
  Ring<kDepth> keyRing, valueRing;

  __device__ void initialize(uint32_t clusterSize) {
    workRing.initialize(1, kWarps);
    keyRing.initialize(IsWidened ? 4 : 1, kWarps * clusterSize);
    valueRing.initialize(IsWidened ? 4 : 1, kWarps * clusterSize);
  }

  // By one warp of the producer. A work of sequence -1 ends the consumers.
  __device__ void announce(uint32_t position, const Work& work) {
    ptx::Barrier& written = workRing.waitUntilEmpty(position);
    if (threadIdx.x % 32 == 0) {
      works[position % kWorks] = work;
      written.arrive();
    }
  }

  static __device__ ptx::SharedMatrix columns(const uint8_t* rows, int step) {
    return ptx::SharedMatrix(rows, 16, KeyTile::kGroupBytes) + (step / 4 * KeyTile::kPanelBytes + step % 4 * 32);
  }

  __device__ ptx::SharedMatrix queryOperand(int group, int step) {
    return columns(queries.at(Groups == 1 ? 0 : 64 * group), step);
  }

  __device__ ptx::SharedMatrix keyOperand(uint32_t stage, int step) { return columns(keys[stage].bytes, step); }

  __device__ ptx::SharedMatrix valueOperand(uint32_t stage, int step) {
    return ptx::SharedMatrix(values[stage].bytes, KeyTile::kPanelBytes, KeyTile::kGroupBytes) +
           2 * step * KeyTile::kGroupBytes;
  }
};

// One warp, whose lanes each fetch a run of a tile's keys. It goes on into the next work while this one is finished.
template <class Shared>
class Producer {
 public:
  __device__ Producer(const HopperParams& p, Shared& stages) : p_(p), stages_(stages) {}

  // The first work is guessed while the previous kernel still runs. A right guess takes the schedule, and the first
  // trips to memory, off the critical path; a wrong one is harmless, as every index is guarded.
  __device__ void run() {
    Schedule<Shared::kTileRows, Shared::kTileKeys, Shared::kSplitsKeys> schedule(p_.problem.batch, p_.problem.sharing);
    Work work = {};
    const bool guesses = Shared::kSplitsKeys && p_.earlyTiles > 0;
    bool hasWork = false;
    if (guesses) {
      schedule.template start<Load::Early>();
      hasWork = schedule.template next<Load::Early>(work);
      if (hasWork) prefetch(work);
    }
    ptx::enterGrid();
    int page = lastPageOf(work);
    if (!guesses || !schedule.isConfirmed()) {
      schedule.start();
      hasWork = schedule.next(work);
      page = lastPageOf(work);
    }
    schedule.noteSplit(hasWork, work);
    for (; hasWork; hasWork = schedule.next(work), page = lastPageOf(work)) {
      announce(work);
      loadTiles(work, page);
    }
    announce({.sequence = -1});
  }

 private:
  static constexpr int kRuns = Shared::kTileKeys / kRunKeys;

  static __device__ int lane() { return threadIdx.x % 32; }
  static __device__ int keyOf(int tile) { return tile * Shared::kTileKeys + min(lane(), kRuns - 1) * kRunKeys; }

  __device__ int pageOf(const Work& work, int tile) const { return p_.problem.batch.pageOf(work, keyOf(tile)); }

  __device__ int lastPageOf(const Work& work) const { return work.endTile > 0 ? pageOf(work, work.endTile - 1) : -1; }

  __device__ void prefetch(const Work& work) const {
    const Batch& batch = p_.problem.batch;
    const int tile = work.endTile - 1 - lane() / kRuns, key = tile * Shared::kTileKeys + lane() % kRuns * kRunKeys;
    const int page =
        tile >= max(work.firstTile, work.endTile - p_.earlyTiles) ? batch.pageOf<Load::Early>(work, key) : -1;
    const int2 place = batch.placeOf(work, lane());
    if (lane() < work.rows) ptx::prefetchLinesToL2<2 * Shared::kHeadSize>(p_.problem.q.at(place.x, place.y));
    if (page >= 0) {
      for (const Cache* it : {&p_.k, &p_.v})
        ptx::prefetchBox(it->map, it->boxOf(page, batch.rowInPage(key), work.keyHead).at);
    }
    __syncwarp();
  }

  // Keys run a tile ahead of values, as the consumers do.
  __device__ void loadTiles(const Work& work, int page) {
    if (work.firstTile < work.endTile) loadKeys(work, work.endTile - 1, page);
#pragma unroll 1
    for (int tile = work.endTile - 1; tile >= work.firstTile; --tile) {
      const int valuePage = page;
      if (tile > work.firstTile) loadKeys(work, tile - 1, page = pageOf(work, tile - 1));
      loadValues(work, tile, valuePage);
    }
  }

  __device__ void announce(const Work& work) {
    stages_.announce(works_, work);
    ++works_;
  }

  __device__ void loadKeys(const Work& work, int tile, int page) {
    load(p_.k, stages_.keyRing, stages_.keys, keys_++, 0, work.keyHead, keyOf(tile), page);
  }

  __device__ void loadValues(const Work& work, int tile, int page) {
    load(p_.v, stages_.valueRing, stages_.values, values_++, 1, work.keyHead, keyOf(tile), page);
  }

  // In a cluster, the block of rank `fetcher` fetches for both.
  __device__ void load(const Cache& cache, Ring<Shared::kDepth>& ring, typename Shared::KeyTile* tiles,
                       uint32_t position, uint32_t fetcher, int head, int key, int page) {
    ptx::Barrier& landed = ring.waitUntilEmpty(position);
    if (lane() == 0) landed.arriveExpecting(sizeof *tiles);
    __syncwarp();
    if (lane() >= kRuns) return;
    uint8_t* run = tiles[ring.stageOf(position)].at(lane() * kRunKeys);
    const Cache::Box box = cache.boxOf(page, p_.problem.batch.rowInPage(key), head);
    if (Shared::kSplitsKeys) {
      ptx::streamBox(run, cache.map, box.at, landed);
    } else if (p_.problem.sharing.clusterSize == 1) {
      ptx::loadBox(run, cache.map, box.at, landed);
    } else if (ptx::clusterRank() == fetcher) {
      ptx::loadBoxToPair(run, cache.map, box.at, landed);
    }
  }

  const HopperParams& p_;
  Shared& stages_;
  uint32_t works_ = 0, keys_ = 0, values_ = 0;
};

}  // namespace warpfuse
