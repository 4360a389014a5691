// The order in which row tiles are taken. It needs no CUDA, so a test compiles it for the host.
#pragma once
#include <cstdint>

namespace warpfuse {

struct TilePlace {
  uint32_t column, rowTile;
};

// A column is one split of one head of one batch entry. Columns go in groups, and a group goes row tile by row tile.
template <class Order>
constexpr TilePlace placeOf(const Order& order, uint32_t index) {
  const uint32_t first = index / (order.group * order.rowTiles) * order.group, within = index - first * order.rowTiles;
  const uint32_t width = order.columns - first < order.group ? order.columns - first : order.group;
  return {first + within % width, order.isReversed ? order.rowTiles - 1 - within / width : within / width};
}

}  // namespace warpfuse
