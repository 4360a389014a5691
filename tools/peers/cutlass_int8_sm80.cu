// CUTLASS's own Ampere INT8 GEMM with one scalar scale and BF16 output: the portable path's peer.
// tools/peers/build-cutlass compiles it.
#include <cutlass/gemm/device/gemm.h>

namespace cl = cutlass;
using cl::gemm::GemmShape;

template <int Rows, int Columns, int Depth, int Stages>
int runTile(const int8_t* a, const int8_t* w, cl::bfloat16_t* out, int m, int n, int k, cudaStream_t stream) {
  using Scaling = cl::epilogue::thread::LinearCombination<cl::bfloat16_t, 8, int32_t, float>;
  using Gemm = cl::gemm::device::Gemm<int8_t, cl::layout::RowMajor, int8_t, cl::layout::ColumnMajor, cl::bfloat16_t,
                                      cl::layout::RowMajor, int32_t, cl::arch::OpClassTensorOp, cl::arch::Sm80,
                                      GemmShape<Rows, Columns, Depth>, GemmShape<64, 64, Depth>, GemmShape<16, 8, 32>,
                                      Scaling, cl::gemm::threadblock::GemmIdentityThreadblockSwizzle<8>, Stages>;
  return int(Gemm{}({{m, n, k}, {a, k}, {w, k}, {out, n}, {out, n}, {1.f, 0.f}}, nullptr, stream));
}

extern "C" int run(const int8_t* a, const int8_t* w, cl::bfloat16_t* out, int m, int n, int k, int tile,
                   cudaStream_t stream) {
  constexpr decltype(&runTile<128, 256, 64, 3>) kTiles[] = {runTile<128, 256, 64, 3>, runTile<128, 128, 64, 5>,
                                                            runTile<128, 128, 128, 3>, runTile<128, 256, 128, 3>,
                                                            runTile<256, 128, 128, 3>};
  return kTiles[tile](a, w, out, m, n, k, stream);
}
