// How a kernel reports a mistake that only the device can see, such as an index past the end.
#pragma once
#include <warpfuse/registry.h>

#include <cstdint>

namespace warpfuse {

// A word of the host's memory, from `planner.faultFlag`. Once it is raised, the next wait fails with the plan's
// message.
struct FaultFlag {
  int32_t* word;
  WARPFUSE_FIELDS(word)

  __device__ void raiseIf(bool isFaulty) const {
    if (isFaulty) *word = 1;
  }
};

}  // namespace warpfuse
