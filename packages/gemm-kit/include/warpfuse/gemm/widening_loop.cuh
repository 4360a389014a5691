// The main loop for four-bit weights, which are widened in registers and are wgmma's rows. See transposed.cuh.
#pragma once
#include <warpfuse/gemm/main_loops.cuh>

namespace warpfuse {

// Starts one group of products: two 16-row operands in registers, by the 64 bytes of each token from `tokens` on.
template <class T, class Sums>
__device__ void multiplyFragments(Sums& sums, uint32_t (&fragments)[8], ptx::SharedMatrix tokens, bool adds) {
  ptx::pin(fragments);
  ptx::beginProducts();
  for (int k = 0; k < 2; ++k) {
    if constexpr (std::is_integral_v<T>) {
      ptx::multiplyAsync(sums, fragments + 4 * k, tokens + 32 * k, adds || k > 0);
    } else {
      ptx::multiplyAsync<T>(sums, fragments + 4 * k, tokens + 32 * k, adds || k > 0);
    }
  }
  ptx::commitProducts();
}

// Half of a step is widened while the half before it is multiplied. A `Widener` lasts for one piece. It may `prepare` a
// step before its codes have landed, `read`s them, `widen`s each half, and may `fetchAhead` beside the products.
template <class Widener, int Tokens>
struct WideningLoop {
  using Element = typename Widener::Element;
  using Sums = SumOf<Element>[Tokens / 2];
  static constexpr int kRowBytes = kStepBytes / sizeof(Element) / 2;
  static constexpr bool kHasBlockScales = false;

  template <class Feed>
  static __device__ void start(Sums& sums, Feed& feed, int steps) {
    Widener widener(feed);
    uint32_t fragments[2][8];
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      widener.prepare(step);
      const auto& stage = feed.acquireStage();
      widener.read(stage.a[0]);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        widener.widen(fragments[half], half);
        const ptx::SharedMatrix tokens = ptx::SharedMatrix(stage.weights) + 64 * half;
        multiplyFragments<Element>(sums, fragments[half], tokens, step > 0 || half > 0);
        if (half == 0) widener.fetchAhead(step);
        ptx::waitForProducts<1>();
        if (half == 0 && step > 0) feed.release();
      }
    }
    ptx::waitForProducts<0>();
    ptx::pin(sums);
    feed.release();
  }

  template <class Feed>
  static __device__ void finish(Sums&, Feed&) {}
};

}  // namespace warpfuse
