// Which tiles, and which steps of their depth, each worker takes. A worker is a cluster, and a tile is what it
// computes. Whole tiles are dealt out in turn. Under stream-K the remaining ones are laid end to end and cut into equal
// shares.
#pragma once
#include <warpfuse/registry.h>

namespace warpfuse {

struct Piece {
  int tile, firstStep, endStep;
};

struct TileOrder {
  int32_t down, across;
  int32_t band;  // Tiles go down this many rows before they move across, so that a wave shares its operands in L2.
  WARPFUSE_FIELDS(down, across, band)

  // Every other band runs backward, and starts with the weights that the last one left in L2.
  __device__ int2 placeOf(int tile) const {
    int index = tile / (band * across), within = tile % (band * across);
    int height = min(band, down - index * band), column = within / height;
    return {index % 2 ? across - 1 - column : column, index * band + within % height};
  }
};

struct Schedule {
  int32_t workers, steps;
  int32_t wholeTiles, sharedTiles;
  int32_t share;  // Steps of the shared tiles for each worker.
  WARPFUSE_FIELDS(workers, steps, wholeTiles, sharedTiles, share)

  // The first and the last worker that have a piece of a shared tile.
  __device__ int2 workersOf(int sharedTile) const {
    return {sharedTile * steps / share, ((sharedTile + 1) * steps - 1) / share};
  }
};

class Pieces {
 public:
  __device__ Pieces(const Schedule& schedule, int worker)
      : schedule_(schedule),
        tile_(worker),
        step_(worker * schedule.share),
        end_(min(step_ + schedule.share, schedule.sharedTiles * schedule.steps)) {}

  __device__ bool next(Piece& piece) {
    if (tile_ < schedule_.wholeTiles) {
      piece = {tile_, 0, schedule_.steps};
      tile_ += schedule_.workers;
      return true;
    }
    if (step_ >= end_) return false;
    int first = step_ % schedule_.steps, count = min(schedule_.steps - first, end_ - step_);
    piece = {schedule_.wholeTiles + step_ / schedule_.steps, first, first + count};
    step_ += count;
    return true;
  }

 private:
  const Schedule& schedule_;
  int tile_, step_, end_;
};

}  // namespace warpfuse
