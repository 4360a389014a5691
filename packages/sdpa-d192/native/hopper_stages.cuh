// The Hopper kernel's shared memory, and the producer that fills it.
#pragma once
#include <warpfuse/ptx/tma.cuh>
#include <warpfuse/ptx/wgmma.cuh>
#include <warpfuse/ring.cuh>

#include "problem.cuh"

namespace warpfuse {

constexpr int kConsumerWarps = 8;
constexpr int kGroupRows = 64;

struct HopperParams {
  // [batch, rows, heads, columns]. `kTail` is the key's columns from 128 on, which may be a tensor of one head.
  // FP8 values come as transposed tiles.
  CUtensorMap q, k, kTail, v;
  Problem problem;
  LastWave lastWave;
  uint32_t* nextTile;  // Zero at the start and the end. If null, tiles are dealt out in turn.
  uint32_t clusterSize;
  bool isTailShared;
  WARPFUSE_FIELDS(q, k, kTail, v, problem, lastWave, nextTile, clusterSize, isTailShared)
};

// A work as this block's two warpgroups share it. In every block of the cluster, the one that has the first turn takes
// 64 rows from the work's later half, and the other 64 from its earlier half. Under a causal mask those do not see the
// last tile of keys, so every block saves half a step, and none waits for its partner.
struct BlockWork : Work {
  int tops[2];  // Each warpgroup's first row.
  int leader;   // The warpgroup with the first turn.
  int skipper;  // The one that leaves out the last tile, or -1.
};

template <class T, int HeadSize>
struct Stages {
  using Element = T;
  static constexpr int kHeadSize = HeadSize, kValueSize = warpfuse::kValueSize;
  // Wide heads have no room for more keys, and FP8's transposed values fill one panel. As in plan.ts.
  static constexpr int kTileKeys = HeadSize == 128 && sizeof(T) == 2 ? 160 : 128;
  // One step short of filling the registers. FP8's second accumulator leaves none.
  static constexpr int kHeldSteps = sizeof(T) == 1 ? 0 : HeadSize == 128 ? 4 : 10;
  static constexpr int kGroups = kConsumerWarps / 4;
  static constexpr int kPanelColumns = 128 / sizeof(T), kDepth = sizeof(T) == 1 ? 3 : 2;
  static constexpr int kKeyPanels = (kHeadSize + kPanelColumns - 1) / kPanelColumns, kValuePanels = sizeof(T);

  // Rows of 128 bytes. An operand is one to three of them, side by side.
  using QueryPanel = uint8_t[kTileRows * 128];
  using Panel = uint8_t[kTileKeys * 128];

  QueryPanel queries[kKeyPanels];
  Panel keys[kDepth][kKeyPanels], values[kDepth][kValuePanels];
  uint8_t staging[kConsumerWarps][2048];
  BlockWork works[2];
  uint2 drawn;  // The index of the cluster's next work, from its first block.
  Ring<2> workRing;
  Ring<1> queryRing, drawRing;
  Ring<kDepth> keyRing, valueRing;

  __device__ void initialize(uint32_t clusterSize) {
    workRing.initialize(1, kConsumerWarps);
    queryRing.initialize(1, kConsumerWarps);
    drawRing.initialize(1, 1);
    keyRing.initialize(1, kConsumerWarps * clusterSize);
    valueRing.initialize(1, kConsumerWarps * clusterSize);
  }

  __device__ ptx::SharedMatrix queryOperand(int group, int step) const {
    return ptx::SharedMatrix(queries[0] + group * sizeof(QueryPanel) / 2) +
           (step / 4 * sizeof(QueryPanel) + step % 4 * 32);
  }

  __device__ void holdQueries(uint32_t* four, int step) const {
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    ptx::loadMatrices(four, queries[step / 4] + swizzled(16 * warp + lane % 16, step % 4 * 2 + lane / 16));
  }

  __device__ ptx::SharedMatrix keyOperand(uint32_t stage, int step) const {
    return ptx::SharedMatrix(keys[stage]) + (step / 4 * sizeof(Panel) + step % 4 * 32);
  }

  // A step is 32 columns of FP8's transposed tile, or 16 rows of a 16-bit one.
  __device__ ptx::SharedMatrix valueOperand(uint32_t stage, int step) const {
    return ptx::SharedMatrix(values[stage], sizeof(Panel)) + step * (sizeof(T) == 1 ? 32 : 16 * 128);
  }
};

// One thread. It runs ahead of the consumers, into the next row tile while they finish this one.
template <class Shared>
class Producer {
 public:
  __device__ Producer(const HopperParams& p, Shared& stages) : p_(p), stages_(stages) {}

  __device__ void run() {
    const uint32_t workers = gridDim.x / p_.clusterSize;
    for (uint32_t index = blockIdx.x / p_.clusterSize; index < p_.lastWave.indicesFor(p_.problem.order.count());) {
      const BlockWork work = workAt(index);
      const bool hasKeys = work.firstTile < work.endTile;
      if (work.rows > 0 || hasKeys) announce(work);
      if (hasKeys) {
        loadQueries(work);
        loadKeys(work, work.endTile - 1);
        for (int tile = work.endTile - 1; tile > work.firstTile; --tile) {
          loadKeys(work, tile - 1);
          loadValues(work, tile);
        }
      }
      // Every tile is followed by one draw, so the last draw wraps the counter to zero.
      const bool draws = p_.nextTile && ptx::clusterRank() == 0;
      index = workers + (draws ? atomicInc(p_.nextTile, p_.problem.order.count() - 1) : index);
      if (hasKeys) loadValues(work, work.firstTile);
      if (p_.nextTile && p_.clusterSize > 1) index = shareDraw(index);
      // The warpgroup with one turn fewer ends first, and so begins the next work.
      if (work.skipper >= 0) leader_ = work.skipper;
    }
    announce(BlockWork{{.head = -1}, {}, leader_});
  }

 private:
  static constexpr int kTileKeys = Shared::kTileKeys;

  // Only a work that sees all keys is ever cut.
  __device__ BlockWork workAt(uint32_t index) const {
    const LastWave::Piece piece = p_.lastWave.pieceAt(index);
    BlockWork work{p_.problem.workAt<kTileKeys>(piece.work, p_.clusterSize)};
    if (piece.count > 1) work.firstTile = piece.firstOf(work.endTile), work.endTile = piece.endOf(work.endTile);
    work.piece = piece;

    const int half = kGroupRows * p_.clusterSize, early = kGroupRows * ptx::clusterRank();
    work.leader = leader_;
    work.tops[0] = leader_ == 0 ? early + half : early;
    work.tops[1] = leader_ == 0 ? early : early + half;
    const int lastTile = work.endTile - 1;
    const bool skips = lastTile > work.firstTile && work.diagonal + half + p_.problem.right <= lastTile * kTileKeys;
    work.skipper = skips ? 1 - leader_ : -1;
    return work;
  }

  // The cluster's first block draws for both.
  __device__ uint32_t shareDraw(uint32_t index) {
    auto& ring = stages_.drawRing;
    if (ptx::clusterRank() == 0) {
      ptx::sendTo(1, &stages_.drawn, {index}, ring.waitUntilEmpty(draws_++));
      return index;
    }
    ring.full[0].arriveExpecting(sizeof stages_.drawn);
    ring.waitUntilFull(draws_++);
    index = stages_.drawn.x;
    ring.empty[0].arriveAt(0, true);
    return index;
  }

  __device__ void announce(const BlockWork& work) {
    ptx::Barrier& written = stages_.workRing.waitUntilEmpty(works_);
    stages_.works[works_++ % 2] = work;
    written.arrive();
  }

  __device__ void loadQueries(const BlockWork& work) {
    ptx::Barrier& landed = stages_.queryRing.waitUntilEmpty(queries_++);
    landed.arriveExpecting(sizeof stages_.queries);
    for (int i = 0; i < Shared::kKeyPanels; ++i) {
      for (int group = 0; group < Shared::kGroups; ++group) {
        ptx::loadBox(stages_.queries[i] + group * kGroupRows * 128, p_.q,
                     {i * Shared::kPanelColumns, work.head, work.firstRow + work.tops[group], work.batch}, landed);
      }
    }
  }

  // In a cluster, each block fetches half of the rows for both.
  __device__ void loadPanel(uint8_t* panel, const CUtensorMap& map, int column, int head, int row, int batch,
                            ptx::Barrier& landed) {
    if (p_.clusterSize == 1) return ptx::loadBox(panel, map, {column, head, row, batch}, landed);
    const int top = kTileKeys / 2 * ptx::clusterRank();
    ptx::loadBoxToPair(panel + 128 * top, map, {column, head, row + top, batch}, landed);
  }

  __device__ void loadKeys(const Work& work, int tile) {
    ptx::Barrier& landed = stages_.keyRing.sleepUntilEmpty(keys_);
    auto& stage = stages_.keys[stages_.keyRing.stageOf(keys_++)];
    landed.arriveExpecting(sizeof stage);
    for (int i = 0; i < Shared::kKeyPanels; ++i) {
      const int column = i * Shared::kPanelColumns, head = column == 128 && p_.isTailShared ? 0 : work.keyHead;
      loadPanel(stage[i], column == 128 ? p_.kTail : p_.k, column % 128, head, work.keys.first + tile * kTileKeys,
                work.batch, landed);
    }
  }

  __device__ void loadValues(const Work& work, int tile) {
    ptx::Barrier& landed = stages_.valueRing.sleepUntilEmpty(values_);
    auto& stage = stages_.values[stages_.valueRing.stageOf(values_++)];
    landed.arriveExpecting(sizeof stage);
    const int row =
        tile * kTileKeys + (sizeof(typename Shared::Element) == 1 ? work.firstValueTile * kTileKeys : work.keys.first);
    for (int i = 0; i < Shared::kValuePanels; ++i) {
      loadPanel(stage[i], p_.v, i * Shared::kPanelColumns, work.keyHead, row, work.batch, landed);
    }
  }

  const HopperParams& p_;
  Shared& stages_;
  uint32_t works_ = 0, queries_ = 0, keys_ = 0, values_ = 0, draws_ = 0;
  int leader_ = 0;
};

}  // namespace warpfuse
