// Prints each tile's column and row tile, in the order of the kernel. Arguments: columns rowTiles group isReversed
#include <cstdio>
#include <cstdlib>

#include "../native/tile_order.h"

struct Order {
  uint32_t columns, rowTiles, group, isReversed;
};

int main(int, char** arguments) {
  auto number = [&](int i) { return uint32_t(std::atoi(arguments[i])); };
  const Order order{number(1), number(2), number(3), number(4)};
  for (uint32_t index = 0; index < order.columns * order.rowTiles; ++index) {
    const auto [column, rowTile] = warpfuse::placeOf(order, index);
    std::printf("%u %u\n", column, rowTile);
  }
}
