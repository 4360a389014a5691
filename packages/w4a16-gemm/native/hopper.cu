// Many tokens on the tiled Hopper GEMM, as the transposed product.
#include <warpfuse/gemm/transposed.cuh>

#include "formats.cuh"

namespace warpfuse::w4 {
namespace {

constexpr int kRows = tiles::kTransposedRows;
constexpr int kStepChunks = 2;
constexpr int kCodeRowBytes = kStepChunks * sizeof(Chunk);

struct WeightRows : tiles::TransposedRows<kCodeRowBytes> {
  const Weight& weight;
};

// The lanes of a quad fetch the scales of four chunks, two steps before they are needed.
template <class Format>
class Widener {
 public:
  using Element = typename Format::Element;
  using Rows = WeightRows;

  template <class Feed>
  __device__ explicit Widener(const Feed& feed)
      : weight_(feed.rows.weight), firstChunk_(kStepChunks * feed.firstStep + threadIdx.x % 4) {
    const int lane = threadIdx.x % 32;
    // TMA's 32-byte swizzle swaps the two chunks in every other four rows.
    const int row = feed.rows.stageRowOf(feed.warp, lane / 8 % 2) + lane % 8;
    offset_ = row * kCodeRowBytes + sizeof(Chunk) * (lane / 16 ^ row / 4 % 2);
    for (int half = 0; half < 2; ++half)
      rows_[half] = weight_.rowOf(feed.rows.product.epilogue, feed.rows.columnOf(feed.firstRow), 8, half, lane / 4);
    loadScales(0);
  }

  __device__ void prepare(int step) {
    if (step % 2 == 0) {
      for (int half = 0; half < 2; ++half) factors_[half] = Format::factorsOf(weight_, scales_[half]);
    }
    for (int i = 0; i < 4; ++i) ofWords_[i] = __shfl_sync(~0u, factors_[i % 2], step % 2 * kStepChunks + i / 2, 4);
  }

  __device__ void read(const uint8_t* codes) { ptx::loadMatrices(words_, codes + offset_); }

  __device__ void widen(uint32_t (&fragments)[8], int chunk) const {
    widenChunk<Format>(fragments, words_ + 2 * chunk, ofWords_ + 2 * chunk);
  }

  // Not beside `factorsOf`, where the compiler would load into other registers, and wait to copy them.
  __device__ void fetchAhead(int step) {
    if (step % 2 == 0) loadScales(step + 2);
  }

 private:
  __device__ void loadScales(int step) {
    for (int half = 0; half < 2; ++half)
      scales_[half] = Format::load(weight_, rows_[half], firstChunk_ + kStepChunks * step);
  }

  const Weight& weight_;
  const int firstChunk_;
  int offset_;  // Where the lane points `ldmatrix`: the upper and the lower rows of the first chunk, then of the
                // second.
  uint32_t rows_[2];
  StoredScales scales_[2];
  uint32_t factors_[2] = {};
  uint32_t words_[4];
  uint32_t ofWords_[4];
};

template <class WeightFormat, int Tokens>
struct Hopper : tiles::TransposedConfig<Widener<WeightFormat>, Tokens> {
  using Format = WeightFormat;

  static __device__ float dequantize(float sum, float, float2 factors) {
    return warpfuse::dequantize(sum, Format::kSumScale, factors);
  }
};

struct HopperParams {
  tiles::Params<StreamKScheduler> transpose;
  tiles::Product product;
  Weight weight;
  int32_t prefetchBytes;  // Of each weight row, while the previous kernel runs.
  WARPFUSE_FIELDS(transpose, product, weight, prefetchBytes)
};

// Scales do not pass through the ring, so a miss in L2 would stall the products. The grid shares out all of them.
template <class Format>
__device__ void prefetch(const HopperParams& p, const WeightRows& rows) {
  const int clusterSize = p.transpose.clusterSize;
  const int row = threadIdx.x;
  Piece piece;
  if (row < kRows && StreamKScheduler::Pieces(p.transpose.scheduler, blockIdx.x / clusterSize).next(piece)) {
    const int top = (p.transpose.scheduler.placeOf(piece).y * clusterSize + blockIdx.x % clusterSize) * kRows;
    const uint32_t own = p.weight.rowOf(p.product.epilogue, rows.columnOf(top), kRows / 2, row % 2, row / 2);
    p.weight.prefetchCodes(own, kStepChunks * piece.firstStep, p.prefetchBytes);
  }
  for (int i = 32 * (threadIdx.x / 32 * gridDim.x + blockIdx.x) + threadIdx.x % 32; i < p.transpose.epilogue.rows;
       i += gridDim.x * blockDim.x)
    p.weight.prefetchScales<Format>(i, 0, p.weight.chunks);
}

template <class Config>
__global__ void __launch_bounds__(Config::Tile::kThreads, 1) hopper(const __grid_constant__ HopperParams p) {
  const WeightRows rows{{p.product}, p.weight};
  prefetch<typename Config::Format>(p, rows);
  __syncwarp();
  tiles::multiplyTiles<Config>(p.transpose, rows);
}

WARPFUSE_KERNELS() {
  forEachFormat("hopper", []<class Format>(Format, const std::string& name) {
    tiles::add<Hopper<Format, 128>>(name, hopper<Hopper<Format, 128>>);
    tiles::add<Hopper<Format, 256>>(name, hopper<Hopper<Format, 256>>);
  });
}

}  // namespace
}  // namespace warpfuse::w4
