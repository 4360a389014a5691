// The Hopper kernel's shared memory, and the producer that fills it.
#pragma once
#include <warpfuse/ptx/tma.cuh>
#include <warpfuse/ptx/wgmma.cuh>
#include <warpfuse/ring.cuh>

#include "problem.cuh"

namespace warpfuse {

constexpr int kConsumerWarps = 8;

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
  Work works[2];
  Ring<2> workRing;
  Ring<1> queryRing;
  Ring<kDepth> keyRing, valueRing;

  __device__ void initialize(uint32_t clusterSize) {
    workRing.initialize(1, kConsumerWarps);
    queryRing.initialize(1, kConsumerWarps);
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
      const Work work = workAt(index);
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
      index = workers + (p_.nextTile ? atomicInc(p_.nextTile, p_.problem.order.count() - 1) : index);
      if (hasKeys) loadValues(work, work.firstTile);
    }
    announce(Work{.head = -1});
  }

 private:
  static constexpr int kTileKeys = Shared::kTileKeys;

  // Only a work that sees all keys is ever cut.
  __device__ Work workAt(uint32_t index) const {
    const LastWave::Piece piece = p_.lastWave.pieceAt(index);
    Work work = p_.problem.workAt<kTileKeys>(piece.work, ptx::clusterRank(), p_.clusterSize);
    if (piece.count > 1) work.firstTile = piece.firstOf(work.endTile), work.endTile = piece.endOf(work.endTile);
    work.piece = piece;
    return work;
  }

  __device__ void announce(const Work& work) {
    ptx::Barrier& written = stages_.workRing.waitUntilEmpty(works_);
    stages_.works[works_++ % 2] = work;
    written.arrive();
  }

  __device__ void loadQueries(const Work& work) {
    ptx::Barrier& landed = stages_.queryRing.waitUntilEmpty(queries_++);
    landed.arriveExpecting(sizeof stages_.queries);
    for (int i = 0; i < Shared::kKeyPanels; ++i) {
      ptx::loadBox(stages_.queries[i], p_.q, {i * Shared::kPanelColumns, work.head, work.firstRow, work.batch}, landed);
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
    ptx::Barrier& landed = stages_.keyRing.waitUntilEmpty(keys_);
    auto& stage = stages_.keys[stages_.keyRing.stageOf(keys_++)];
    landed.arriveExpecting(sizeof stage);
    for (int i = 0; i < Shared::kKeyPanels; ++i) {
      const int column = i * Shared::kPanelColumns, head = column == 128 && p_.isTailShared ? 0 : work.keyHead;
      loadPanel(stage[i], column == 128 ? p_.kTail : p_.k, column % 128, head, work.keys.first + tile * kTileKeys,
                work.batch, landed);
    }
  }

  __device__ void loadValues(const Work& work, int tile) {
    ptx::Barrier& landed = stages_.valueRing.waitUntilEmpty(values_);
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
  uint32_t works_ = 0, queries_ = 0, keys_ = 0, values_ = 0;
};

}  // namespace warpfuse
