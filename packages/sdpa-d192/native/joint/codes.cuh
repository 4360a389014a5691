// The operands of 8-bit joint attention, as prepare.cu writes them and hopper.cu reads them.
#pragma once
#include "../sequences.cuh"

namespace warpfuse::joint {

constexpr int kTileKeys = 128;

// Below a tile's transposed values come eight rows with a one for each real key. Their product with the probabilities
// is the softmax's sum, and so keys past the end need no mask.
constexpr int kValueRows = kValueSize + 8;

// The first axis runs over batch entries and heads.
struct Codes {
  View<int8_t, 3> queries;     // [., queries, 128]
  View<float, 2> queryScales;  // [., queries]: with a key tile's, from an INT32 sum to a score in base 2.
  View<int8_t, 3> tiles;       // [., tiles * (kTileKeys + kValueRows), 128]: INT8 keys, then FP8 values.
  View<float, 3> tileScales;   // [., tiles, 2]: of the keys, and of the values.
  WARPFUSE_FIELDS(queries, queryScales, tiles, tileScales)
};

}  // namespace warpfuse::joint
