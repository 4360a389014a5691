#include <warpfuse/gemm/streamed.cuh>
#include <warpfuse/gemm/tiles.cuh>

namespace warpfuse::tiles {
namespace {

template <int Columns, bool HasBlockScales>
using Fp8Config = Config<TileShape<128, Columns>, PromotionLoop<Columns, HasBlockScales>>;

struct CodesConfig : Fp8Config<256, true> {
  static constexpr bool kGivesCodes = true;
};

WARPFUSE_KERNELS() {
  add<Fp8Config<128, false>>("hopper.rows");
  add<Fp8Config<256, false>>("hopper.rows");
  add<Fp8Config<128, true>>("hopper.blocks");
  add<Fp8Config<256, true>>("hopper.blocks");
  add<CodesConfig>("hopper.codes");
  streamed::add<e4m3>("streamed.float8_e4m3fn");
}

}  // namespace
}  // namespace warpfuse::tiles
