// Up to 32 rows, with INT8 or packed INT4 weights.
#include <warpfuse/gemm/few_rows.cuh>

#include "int4.cuh"

namespace warpfuse::portable {
namespace {

template <int RowGroups>
using Int8Chunk = Chunk<Format<int8_t>, RowGroups>;

template <int RowGroups>
struct Int4Chunk : LoadedChunk<Int4Format, RowGroups> {
  __device__ void multiply(int32_t (&sums)[2][RowGroups][4]) const {
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      for (int half = 0; half < 2; ++half) {
        const uint2 upper = Int4Format::widen(this->weights[2 * half][word]);
        const uint2 lower = Int4Format::widen(this->weights[2 * half + 1][word]);
        const uint32_t w[] = {upper.x, lower.x, upper.y, lower.y};
        for (int i = 0; i < RowGroups; ++i) {
          const uint2 x = Int4Format::arrange(this->pairOfWords(i, word));
          ptx::multiply(sums[half][i], w, x.x, x.y);
        }
      }
    }
  }
};

WARPFUSE_KERNELS() {
  addFewRows<Int8Chunk>("few-rows.int8");
  addFewRows<Int4Chunk>("few-rows.int4");
}

}  // namespace
}  // namespace warpfuse::portable
