#include <warpfuse/gemm/portable.cuh>

#include "int4.cuh"

namespace warpfuse::portable {
namespace {

WARPFUSE_KERNELS() {
  addTiles<Format<int8_t>>("portable.int8");
  addTiles<Int4Format>("portable.int4");
}

}  // namespace
}  // namespace warpfuse::portable
