#include <warpfuse/gemm/portable.cuh>

namespace warpfuse::portable {
namespace {

WARPFUSE_KERNELS() { addTiles<Format<int8_t>>("portable"); }

}  // namespace
}  // namespace warpfuse::portable
