#pragma once

namespace warpfuse {

// As PyTorch's, with its threshold.
__device__ inline float softplus(float x) { return x > 20.0f ? x : log1pf(expf(x)); }

}  // namespace warpfuse
