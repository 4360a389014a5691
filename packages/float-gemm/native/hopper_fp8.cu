#include <warpfuse/gemm/streamed.cuh>
#include <warpfuse/gemm/tiles.cuh>

namespace warpfuse {

WARPFUSE_KERNELS() {
  tiles::add<PartsLoop<128, false>>("hopper.rows");
  tiles::add<PartsLoop<256, false>>("hopper.rows");
  tiles::add<PartsLoop<128, true>>("hopper.blocks");
  tiles::add<PartsLoop<256, true>>("hopper.blocks");
  tiles::add<PartsLoop<256, true>, true>("hopper.codes");
  streamed::add<e4m3>("streamed.float8_e4m3fn");
}

}  // namespace warpfuse
