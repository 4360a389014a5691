#include <warpfuse/gemm/portable.cuh>

#include "int4.cuh"

namespace warpfuse::portable {
namespace {

struct Int4Format : Format<int8_t> {
  static constexpr int kParts = 2;

  static __device__ uint2 widen(uint32_t nibbles) { return int4s::widenEight(nibbles); }
  static __device__ uint2 arrange(uint2 codes) { return int4s::arrange(codes); }
  static __device__ int32_t finish(int32_t total) { return int4s::finish(total); }
};

WARPFUSE_KERNELS() {
  addTiles<Format<int8_t>>("portable.int8");
  addTiles<Int4Format>("portable.int4");
}

}  // namespace
}  // namespace warpfuse::portable
