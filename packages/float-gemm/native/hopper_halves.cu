#include <warpfuse/gemm/streamed.cuh>
#include <warpfuse/gemm/tiles.cuh>

namespace warpfuse {
namespace {

template <class T>
void addProducts(const std::string& dtype) {
  tiles::add<PlainLoop<T, 128>>("hopper." + dtype);
  tiles::add<PlainLoop<T, 256>>("hopper." + dtype);
  streamed::add<T>("streamed." + dtype);
}

WARPFUSE_KERNELS() {
  addProducts<bfloat16>("bfloat16");
  addProducts<float16>("float16");
}

}  // namespace
}  // namespace warpfuse
