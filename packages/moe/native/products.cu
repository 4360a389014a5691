// The experts' products, by format and by the number of pairs in a tile. Each serves both gate/up and down.
#include "few_tokens.cuh"
#include "many_tokens.cuh"

namespace warpfuse::moe {
namespace {

template <class Format>
void addProducts(const std::string& format) {
  using Config = Grouped<Format>;
  constexpr int kRingBytes = Config::kStages * sizeof(typename Config::Stage);
  static_assert(kRingBytes <= 98 * 1024, "one of the 99 KiB is for the static arrays");
  addKernel("product." + format + ".8", fewTokens<Format, 1>, {32 * kMostFewWarps});
  addKernel("product." + format + ".16", fewTokens<Format, 2>, {32 * kMostFewWarps});
  addKernel("product." + format + ".64", manyTokens<Format>, {Config::kThreads, kRingBytes});
}

WARPFUSE_KERNELS() {
  addProducts<Bf16Weights>("bf16");
  addProducts<Fp8Weights>("fp8");
  addProducts<Int4Weights>("int4");
  addProducts<E2m1Weights>("e2m1");
}

}  // namespace
}  // namespace warpfuse::moe
