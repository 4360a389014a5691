// The order in which a GEMM's tiles are taken: its rasterisation.
#pragma once
#include <warpfuse/registry.h>

namespace warpfuse {

struct TileOrder {
  int32_t down;
  int32_t across;
  int32_t band;  // Tiles go down this many rows before they move across, so that a wave shares its operands in L2.
  WARPFUSE_FIELDS(down, across, band)

  // Every other band runs backward, and starts with the weights that the last one left in L2.
  __device__ int2 placeOf(int tile) const {
    const int index = tile / (band * across);
    const int within = tile % (band * across);
    const int height = min(band, down - index * band);
    const int column = within / height;
    return {index % 2 ? across - 1 - column : column, index * band + within % height};
  }
};

}  // namespace warpfuse
