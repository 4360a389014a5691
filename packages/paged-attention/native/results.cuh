#pragma once
#include <warpfuse/view.cuh>

namespace warpfuse {

struct Results {
  View<uint16_t, 3> out;      // [tokens, heads, size]
  View<float, 2> lse;         // [heads, tokens]
  View<float, 3> partials;    // [slots, rows, size], each normalised over its own keys.
  View<float, 2> partialLse;  // [slots, rows], in base 2.
  WARPFUSE_FIELDS(out, lse, partials, partialLse)
};

}  // namespace warpfuse
