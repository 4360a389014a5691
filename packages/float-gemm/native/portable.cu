// Kernels are named after the dtypes of `a` and `weight`.
#include <warpfuse/gemm/portable.cuh>

namespace warpfuse::portable {
namespace {

WARPFUSE_KERNELS() {
  addTiles<Format<bfloat16>>("portable.bfloat16.bfloat16");
  addTiles<Format<float16>>("portable.float16.float16");
  addTiles<Format<Fp8>>("portable.float8_e4m3fn.float8_e4m3fn");
  addTiles<Format<bfloat16, Fp8>>("portable.bfloat16.float8_e4m3fn");
  addTiles<Format<float16, Fp8>>("portable.float16.float8_e4m3fn");
}

}  // namespace
}  // namespace warpfuse::portable
