// Up to 32 rows. Kernels are named after the dtypes of `a` and `weight`.
#include <warpfuse/gemm/few_rows.cuh>

namespace warpfuse::portable {
namespace {

template <class... Values>
struct Operands {
  template <int RowGroups>
  using Chunks = Chunk<Format<Values...>, RowGroups>;
};

WARPFUSE_KERNELS() {
  addFewRows<Operands<bfloat16>::Chunks>("few-rows.bfloat16.bfloat16");
  addFewRows<Operands<float16>::Chunks>("few-rows.float16.float16");
  addFewRows<Operands<Fp8>::Chunks>("few-rows.float8_e4m3fn.float8_e4m3fn");
  addFewRows<Operands<bfloat16, Fp8>::Chunks>("few-rows.bfloat16.float8_e4m3fn");
  addFewRows<Operands<float16, Fp8>::Chunks>("few-rows.float16.float8_e4m3fn");
}

}  // namespace
}  // namespace warpfuse::portable
