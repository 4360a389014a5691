// The experts' products, by format and by the number of pairs in a tile. Each serves both gate/up and down.
#include "few_tokens.cuh"
#include "many_tokens.cuh"

namespace warpfuse::moe {
namespace {

template <class Format>
void addProducts(const std::string& format) {
  constexpr int kRingBytes = kStages * sizeof(Stage<Format>);
  static_assert(kRingBytes <= 99 * 1024);
  addKernel("product." + format + ".8", fewTokens<Format, 1>, {32 * kMostFewWarps});
  addKernel("product." + format + ".16", fewTokens<Format, 2>, {32 * kMostFewWarps});
  addKernel("product." + format + ".64", manyTokens<Format>, {kTileThreads, kRingBytes});
}

WARPFUSE_KERNELS() {
  addProducts<Bf16Weights>("bf16");
  addProducts<Fp8Weights>("fp8");
}

}  // namespace
}  // namespace warpfuse::moe
