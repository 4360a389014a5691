#pragma once
#include <warpfuse/view.cuh>

namespace warpfuse {

struct Results {
  View<uint16_t, 3> out;  // [tokens, heads, size]
  View<float, 2> lse;     // [heads, tokens]
  // [slots, size / 16, the work's rows, 4 lanes], each normalised over its own keys. A lane's quad is two columns, and
  // the two that are 8 further on: as its registers hold them, so that a warp's store is one unbroken run.
  float4* partials;
  float* partialLse;  // [slots, rows], in base 2.
  uint32_t slotRows, slotQuads;
  WARPFUSE_FIELDS(out, lse, partials, partialLse, slotRows, slotQuads)
};

}  // namespace warpfuse
