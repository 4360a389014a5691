// INT4 weights on the tiled Hopper GEMM, as the transposed product.
#include <warpfuse/gemm/transposed.cuh>

#include "int4.cuh"

namespace warpfuse::tiles {
namespace {

constexpr int kPackedBytes = kStepBytes / 2;

class Widener {
 public:
  using Element = int8_t;
  using Rows = TransposedRows<kPackedBytes>;

  template <class Feed>
  __device__ explicit Widener(const Feed& feed) : toLower_(feed.rows.stageRowOf(0, 1) * kPackedBytes) {
    const int lane = threadIdx.x % 32;
    const int upper = feed.rows.stageRowOf(feed.warp, 0) + lane / 4;
    for (int i = 0; i < 4; ++i) offsets_[i] = upper * kPackedBytes + 16 * (i ^ lane / 8) + 2 * (lane % 4);
    ptx::pin(offsets_);
  }

  __device__ void prepare(int) {}
  __device__ void fetchAhead(int) {}

  __device__ void read(const uint8_t* codes) {
#pragma unroll
    for (int i = 0; i < 16; ++i)
      nibbles_[i] = *reinterpret_cast<const uint16_t*>(codes + i % 2 * toLower_ + offsets_[i / 4] + i / 2 % 2 * 8);
  }

  __device__ void widen(uint32_t (&fragments)[8], int half) const {
    for (int i = 0; i < 8; ++i) fragments[i] = Int4Format::widenFour(nibbles_[8 * half + i]);
  }

 private:
  const uint32_t toLower_;
  uint32_t offsets_[4];  // Of the lane's first nibbles in each piece of its upper row, under TMA's 64-byte swizzle.
  uint32_t nibbles_[16];
};

template <int Tokens>
struct Int4Config : TransposedConfig<Widener, Tokens> {
  static __device__ float dequantize(int32_t sum, float tokenScale, float2 factors) {
    return warpfuse::dequantize(Int4Format::finish(sum), tokenScale, factors);
  }
};

struct Int4Params {
  Params<StreamKScheduler> transpose;
  Product product;
  WARPFUSE_FIELDS(transpose, product)
};

template <int Tokens>
__global__ void __launch_bounds__(Int4Config<Tokens>::Tile::kThreads, 1)
    int4Gemm(const __grid_constant__ Int4Params p) {
  multiplyTiles<Int4Config<Tokens>>(p.transpose, {p.product});
}

template <int Tokens>
void addTokens() {
  add<Int4Config<Tokens>>("hopper.int4", int4Gemm<Tokens>);
}

WARPFUSE_KERNELS() { addTokens<64>(), addTokens<128>(), addTokens<256>(); }

}  // namespace
}  // namespace warpfuse::tiles
