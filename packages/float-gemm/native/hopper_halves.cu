#include <warpfuse/gemm/streamed.cuh>
#include <warpfuse/gemm/tiles.cuh>

namespace warpfuse {
namespace {

template <class T>
void addGemms(const std::string& dtype) {
  tiles::add<tiles::PlainConfig<T, 128>>("hopper." + dtype);
  tiles::add<tiles::PlainConfig<T, 256>>("hopper." + dtype);
  streamed::add<T>("streamed." + dtype);
}

WARPFUSE_KERNELS() {
  addGemms<bfloat16>("bfloat16");
  addGemms<float16>("float16");
}

}  // namespace
}  // namespace warpfuse
