// The tile scheduler of dense GEMMs: which tiles, and which steps of their depth, each worker takes. A worker is a
// cluster. Whole tiles are dealt out in turn. Under stream-K the remaining ones are laid end to end, and cut into equal
// shares.
#pragma once
#include <warpfuse/gemm/tile_order.cuh>
#include <warpfuse/warp.cuh>

namespace warpfuse {

// A range of one tile's steps.
struct Piece {
  int tile;
  int firstStep;
  int endStep;
};

struct StreamKScheduler {
  TileOrder order;
  int32_t workers;
  int32_t steps;  // Of a tile.
  int32_t wholeTiles;
  int32_t sharedTiles;
  int32_t share;      // Steps of the shared tiles for each worker.
  void* partials;     // [workers + sharedTiles, warps of a cluster, sums / 4, lanes]
  int32_t* arrivals;  // [sharedTiles, warps of a cluster], zero at the start and the end.
  WARPFUSE_FIELDS(order, workers, steps, wholeTiles, sharedTiles, share, partials, arrivals)

  // One worker's pieces, in turn.
  class Pieces {
   public:
    __device__ Pieces(const StreamKScheduler& scheduler, int worker)
        : scheduler_(scheduler),
          tile_(worker),
          step_(worker * scheduler.share),
          end_(min(step_ + scheduler.share, scheduler.sharedTiles * scheduler.steps)) {}

    __device__ bool next(Piece& piece) {
      if (tile_ < scheduler_.wholeTiles) {
        piece = {tile_, 0, scheduler_.steps};
        tile_ += scheduler_.workers;
        return true;
      }
      if (step_ >= end_) return false;
      const int first = step_ % scheduler_.steps;
      const int count = min(scheduler_.steps - first, end_ - step_);
      piece = {scheduler_.wholeTiles + step_ / scheduler_.steps, first, first + count};
      step_ += count;
      return true;
    }

   private:
    const StreamKScheduler& scheduler_;
    int tile_;
    int step_;
    int end_;
  };

  // In tiles: across, then down.
  __device__ int2 placeOf(const Piece& piece) const { return order.placeOf(piece.tile); }

  __device__ bool isWhole(const Piece& piece) const { return piece.endStep - piece.firstStep == steps; }

  // Adds up the pieces of a shared tile, and is true in the warp that then holds the total. A warp that finds others
  // still to come leaves its sums and goes on; the last one gathers them all, so nobody waits. `warp` is numbered among
  // the cluster's `warps`.
  // These vectors decide the registers of `own`. With pairs swapped, FP8's sums and partial sums lie in different
  // banks.
  // `Batch` pieces are fetched at a time, which saves trips to L2 where a tile has many and registers are to spare.
  template <bool SwapsPairs, int Batch = 1, class Sum, int Count>
  __device__ bool join(Sum (&own)[Count], const Piece& piece, int worker, int warp, int warps) const {
    const int sharedTile = piece.tile - wholeTiles;
    const int firstWorker = sharedTile * steps / share;
    const int lastWorker = ((sharedTile + 1) * steps - 1) / share;
    const int lane = threadIdx.x % 32;
    const int others = lastWorker - firstWorker;
    // Through casts of bits, the compiler would copy the accumulator in the main loop and wait for every product.
    using Four = std::conditional_t<std::is_same_v<Sum, float>, float4, int4>;
    auto partialOf = [&](int owner) {
      return static_cast<Four*>(partials) + ((owner + sharedTile) * warps + warp) * (Count / 4) * 32 + lane;
    };
    auto at = [&](int i) -> Sum& { return own[i ^ SwapsPairs]; };
    auto add = [&](int i, Four part) {
      at(i) += part.x, at(i + 1) += part.y, at(i + 2) += part.z, at(i + 3) += part.w;
    };
    int32_t* arrived = arrivals + sharedTile * warps + warp;

    // Floats must be added in the same order whoever comes last, so then even the last warp's sums go through memory.
    const bool isOrdered = std::is_same_v<Sum, float> && others > 1;
    int earlier = isOrdered ? 0 : __nv_atomic_load_n(arrived, __NV_ATOMIC_ACQUIRE, __NV_THREAD_SCOPE_DEVICE);
    if (uniform(earlier < others)) {
      Four* const mine = partialOf(worker);
#pragma unroll
      for (int i = 0; i < Count; i += 4) __stcg(mine + 8 * i, Four{at(i), at(i + 1), at(i + 2), at(i + 3)});
      __syncwarp();
      if (lane == 0) earlier = __nv_atomic_fetch_add(arrived, 1, __NV_ATOMIC_ACQ_REL, __NV_THREAD_SCOPE_DEVICE);
      if (uniform(earlier) < others) return false;
    }
    __syncwarp();
    if (lane == 0) *arrived = 0;
    if (isOrdered) {
#pragma unroll
      for (int i = 0; i < Count; ++i) own[i] = 0;
    }
    int other = firstWorker;
    if constexpr (Batch > 1) {
      for (; isOrdered && other <= lastWorker; other += Batch) {
        Four parts[Batch][Count / 4];
#pragma unroll
        for (int i = 0; i < Batch * Count; i += 4)
          parts[i / Count][i % Count / 4] = __ldcg(partialOf(min(other + i / Count, lastWorker)) + i % Count * 8);
        __syncwarp();  // Keeps every load ahead of the first addition.
#pragma unroll
        for (int i = 0; i < Batch * Count; i += 4) {
          if (other + i / Count <= lastWorker) add(i % Count, parts[i / Count][i % Count / 4]);
        }
      }
    }
#pragma unroll 1
    for (; other <= lastWorker; ++other) {
      if (other == worker && !isOrdered) continue;
      const Four* const theirs = partialOf(other);
#pragma unroll
      for (int i = 0; i < Count; i += 4) add(i, __ldcg(theirs + 8 * i));
    }
    return true;
  }
};

}  // namespace warpfuse
