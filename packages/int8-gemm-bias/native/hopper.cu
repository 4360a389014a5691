#include <warpfuse/gemm/streamed.cuh>
#include <warpfuse/gemm/tiles.cuh>

namespace warpfuse {

WARPFUSE_KERNELS() {
  tiles::add<tiles::PlainConfig<int8_t, 64>>("hopper");
  tiles::add<tiles::PlainConfig<int8_t, 128>>("hopper");
  tiles::add<tiles::PlainConfig<int8_t, 256>>("hopper");
  streamed::add<int8_t>("streamed");
}

}  // namespace warpfuse
