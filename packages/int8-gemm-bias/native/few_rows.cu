// Up to 32 rows, with INT8 or packed INT4 weights.
#include <warpfuse/gemm/few_rows.cuh>

namespace warpfuse::portable {
namespace {

template <int RowGroups>
using Int8Chunk = Chunk<Format<int8_t>, RowGroups>;

// A nibble in the high half of a byte is 16 times its value, which `finish` takes out again.
template <int RowGroups>
struct Int4Chunk : LoadedChunk<Format<int8_t>, RowGroups, 2> {
  __device__ void multiply(int32_t (&sums)[2][RowGroups][4]) const {
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      for (int half = 0; half < 2; ++half) {
        constexpr uint32_t kHigh = 0xf0f0f0f0;
        const uint32_t upper = this->weights[2 * half][word], lower = this->weights[2 * half + 1][word];
        const uint32_t w[] = {upper << 4 & kHigh, lower << 4 & kHigh, upper & kHigh, lower & kHigh};
        for (int i = 0; i < RowGroups; ++i) {
          const uint2 x = this->pairOfWords(i, word);
          ptx::multiply(sums[half][i], w, __byte_perm(x.x, x.y, 0x6420), __byte_perm(x.x, x.y, 0x7531));
        }
      }
    }
  }

  static __device__ int32_t finish(int32_t total) { return total >> 4; }
};

WARPFUSE_KERNELS() {
  addFewRows<Int8Chunk>("few-rows.int8");
  addFewRows<Int4Chunk>("few-rows.int4");
}

}  // namespace
}  // namespace warpfuse::portable
