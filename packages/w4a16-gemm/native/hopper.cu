// Many tokens on the tiled Hopper GEMM. Only wgmma's rows can come from registers, where codes are widened, so this is
// the transposed product: the tile's `a` holds weights, and its `weights` hold tokens.
#include <warpfuse/gemm/tiles.cuh>

#include "formats.cuh"
#include "warp_results.cuh"

namespace warpfuse::w4 {
namespace {

constexpr int kRows = 128;
constexpr int kStepChunks = 2;
constexpr int kCodeRowBytes = kStepChunks * sizeof(Chunk);

// A stage has a box of 64 weight rows for each half. With SwiGLU, a warp takes 8 rows of both, and else 16 of one.
struct WeightRows {
  CUtensorMap secondHalf;
  Weight weight;
  FloatView<2> out;
  Epilogue epilogue;      // Of the product itself, not of its transpose.
  int32_t prefetchBytes;  // Of each weight row, while the previous kernel runs.
  WARPFUSE_FIELDS(secondHalf, weight, out, epilogue, prefetchBytes)

  // The result column at which a tile or a warp starts, from its first row in the transpose.
  __device__ int columnOf(int row) const { return epilogue.isSwiglu() ? row / 2 : row; }

  __device__ void load(void* box, const CUtensorMap& firstHalf, int depth, int top, ptx::Barrier& landed) const {
    auto* halves = static_cast<uint8_t (*)[kRows / 2 * kCodeRowBytes]>(box);
    ptx::loadBox(halves[0], firstHalf, {depth / 2, columnOf(top)}, landed);
    ptx::loadBox(halves[1], secondHalf, {depth / 2, columnOf(top) + epilogue.halfStart(1, kRows / 2)}, landed);
  }

  __device__ int weightDepthOf(int depth) const { return depth; }
  __device__ int resultRowOf(int row) const { return row; }

  // Where a lane points `ldmatrix`, for the upper and the lower rows of a step's first chunk and then of its second.
  // TMA's 32-byte swizzle swaps the two chunks in every other four rows.
  __device__ int matrixRowOffset(int warp, int lane) const {
    const int half = lane / 8 % 2;
    const int row = lane % 8 + (epilogue.isSwiglu() ? 8 * warp + half * kRows / 2 : 16 * warp + half * 8);
    return row * kCodeRowBytes + sizeof(Chunk) * (lane / 16 ^ row / 4 % 2);
  }
};

// One chunk is widened while the one before it is multiplied. The lanes of a quad fetch the scales of four chunks, two
// steps before they are needed.
template <class Format, int Tokens>
struct WideningLoop {
  using Element = typename Format::Element;
  using Sums = float[Tokens / 2];
  static constexpr int kRowBytes = kCodeRowBytes;
  static constexpr bool kHasBlockScales = false;

  template <class Feed>
  static __device__ void start(Sums& sums, Feed& feed, int steps) {
    const WeightRows& all = feed.rows;
    const int lane = threadIdx.x % 32, offset = all.matrixRowOffset(feed.warp, lane);
    const int firstChunk = kStepChunks * feed.firstStep + lane % 4;
    uint32_t rows[2], factors[2] = {}, fragments[kStepChunks][8];
    StoredScales scales[2];
    for (int half = 0; half < 2; ++half) {
      rows[half] = all.weight.rowOf(all.epilogue, all.columnOf(feed.firstRow), 8, half, lane / 4);
      scales[half] = Format::load(all.weight, rows[half], firstChunk);
    }
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      if (step % 2 == 0) {
        for (int half = 0; half < 2; ++half) factors[half] = Format::factorsOf(all.weight, scales[half]);
      }
      uint32_t words[4], ofWords[4];
      for (int i = 0; i < 4; ++i) ofWords[i] = __shfl_sync(~0u, factors[i % 2], step % 2 * kStepChunks + i / 2, 4);
      const auto& stage = feed.acquireStage();
      ptx::loadMatrices(words, stage.a[0] + offset);
#pragma unroll
      for (int chunk = 0; chunk < kStepChunks; ++chunk) {
        widenChunk<Format>(fragments[chunk], words + 2 * chunk, ofWords + 2 * chunk);
        ptx::pin(fragments[chunk]);
        ptx::beginProducts();
        for (int k = 0; k < 2; ++k) {
          const ptx::SharedMatrix tokens = ptx::SharedMatrix(stage.weights) + 32 * (2 * chunk + k);
          ptx::multiplyAsync<Element>(sums, fragments[chunk] + 4 * k, tokens, step > 0 || chunk > 0 || k > 0);
        }
        ptx::commitProducts();
        // Not beside `factorsOf`, where the compiler would load into other registers, and wait to copy them.
        if (chunk == 0 && step % 2 == 0) {
          for (int half = 0; half < 2; ++half)
            scales[half] = Format::load(all.weight, rows[half], firstChunk + kStepChunks * (step + 2));
        }
        ptx::waitForProducts<1>();
        if (chunk == 0 && step > 0) feed.release();
      }
    }
    ptx::waitForProducts<0>();
    ptx::pin(sums);
    feed.release();
  }

  template <class Feed>
  static __device__ void finish(Sums&, Feed&) {}
};

// An `origin` is the first token, and the warp's first row of the transpose.
template <class Format, int Tokens>
class TransposedStore {
 public:
  static constexpr int kStagingBytes = 4096;

  __device__ TransposedStore(const tiles::Params<StreamKScheduler>&, const WeightRows& rows, const float2*,
                             uint8_t* box)
      : rows_(rows), box_(reinterpret_cast<float*>(box)) {}

  __device__ void prefetch(int2 origin) {
    const Epilogue& epilogue = rows_.epilogue;
    results_.prepare(epilogue, rows_.columnOf(origin.y));
    if (!epilogue.residual.data || origin.y >= epilogue.columns) return;
#pragma unroll 1
    for (int token = origin.x + threadIdx.x % 32; token < min(origin.x + Tokens, epilogue.rows); token += 32)
      ptx::prefetchLinesToL2<1>(epilogue.residual.at(token, origin.y));
  }

  __device__ void store(float (&sums)[Tokens / 2], int2 origin) const {
    results_.store(rows_.epilogue, rows_.out, sums, origin.x, box_);
  }

 private:
  const WeightRows& rows_;
  float* box_;
  WarpResults<Format, 1, kStagingBytes> results_;
};

template <class WeightFormat, int Tokens>
struct Hopper : tiles::Config<tiles::TileShape<kRows, Tokens>, WideningLoop<WeightFormat, Tokens>> {
  using Format = WeightFormat;
  using Rows = WeightRows;
  template <class>
  using Store = TransposedStore<Format, Tokens>;
};

struct HopperParams {
  tiles::Params<StreamKScheduler> transpose;
  WeightRows rows;
  WARPFUSE_FIELDS(transpose, rows)
};

// Scales do not pass through the ring, so a miss in L2 would stall the products. The grid shares out all of them.
template <class Format>
__device__ void prefetch(const HopperParams& p) {
  const Weight& weight = p.rows.weight;
  const Epilogue& epilogue = p.rows.epilogue;
  const int clusterSize = p.transpose.clusterSize, row = threadIdx.x;
  Piece piece;
  if (row < kRows && StreamKScheduler::Pieces(p.transpose.scheduler, blockIdx.x / clusterSize).next(piece)) {
    const int top = (p.transpose.scheduler.placeOf(piece).y * clusterSize + blockIdx.x % clusterSize) * kRows;
    weight.prefetchCodes(weight.rowOf(epilogue, p.rows.columnOf(top), kRows / 2, row / (kRows / 2), row % (kRows / 2)),
                         kStepChunks * piece.firstStep, p.rows.prefetchBytes);
  }
  for (int i = 32 * (threadIdx.x / 32 * gridDim.x + blockIdx.x) + threadIdx.x % 32; i < p.transpose.epilogue.rows;
       i += gridDim.x * blockDim.x)
    weight.prefetchScales<Format>(i, 0, weight.chunks);
}

template <class Config>
__global__ void __launch_bounds__(Config::Tile::kThreads, 1) hopper(const __grid_constant__ HopperParams p) {
  prefetch<typename Config::Format>(p);
  __syncwarp();
  tiles::multiplyTiles<Config>(p.transpose, p.rows);
}

WARPFUSE_KERNELS() {
  forEachFormat("hopper", []<class Format>(Format, const std::string& name) {
    tiles::add<Hopper<Format, 64>>(name, hopper<Hopper<Format, 64>>);
    tiles::add<Hopper<Format, 128>>(name, hopper<Hopper<Format, 128>>);
    tiles::add<Hopper<Format, 256>>(name, hopper<Hopper<Format, 256>>);
  });
}

}  // namespace
}  // namespace warpfuse::w4
