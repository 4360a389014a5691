// INT4 weights on the tiled Hopper GEMM. wgmma takes only its rows from registers, where nibbles can be widened, so
// this computes the transpose: a tile's 128 rows are weight rows, and its columns are tokens.
#include <warpfuse/gemm/store_eights.cuh>
#include <warpfuse/gemm/tiles.cuh>
#include <warpfuse/ptx/cache.cuh>

#include "int4.cuh"

namespace warpfuse::tiles {
namespace {

constexpr int kRows = 128;
constexpr int kPackedBytes = kStepBytes / 2;

// The transpose's rows. With SwiGLU, each 16 of them are 8 gate rows and the 8 up rows of the same result columns.
struct PackedRows {
  CUtensorMap secondHalf;
  Epilogue epilogue;  // Of the product itself.
  FloatView<2> out;
  WARPFUSE_FIELDS(secondHalf, epilogue, out)

  __device__ int firstColumnOf(int row, int half, int halfRows) const {
    return epilogue.isSwiglu() ? row / 2 : row + half * halfRows;
  }

  __device__ void load(void* box, const CUtensorMap& firstHalf, int depth, int top, ptx::Barrier& landed) const {
    for (int half = 0; half < 2; ++half) {
      ptx::loadBox(static_cast<uint8_t*>(box) + half * kRows / 2 * kPackedBytes, half ? secondHalf : firstHalf,
                   {depth / 2, firstColumnOf(top, half, kRows / 2)}, landed);
    }
  }

  __device__ int weightDepthOf(int depth) const { return depth; }
  __device__ int resultRowOf(int row) const { return row; }
};

// Half of a step is widened while the half before it is multiplied.
template <int Tokens>
struct WideningLoop {
  using Element = int8_t;
  using Sums = int32_t[Tokens / 2];
  static constexpr int kRowBytes = kPackedBytes;
  static constexpr bool kHasBlockScales = false;

  template <class Feed>
  static __device__ void start(Sums& sums, Feed& feed, int steps) {
    const bool isSwiglu = feed.rows.epilogue.isSwiglu();
    const int lane = threadIdx.x % 32, upper = feed.warp * (isSwiglu ? 8 : 16) + lane / 4;
    const uint32_t toLower = (isSwiglu ? kRows / 2 : 8) * kPackedBytes;
    uint32_t offsets[4];  // Of the lane's first nibbles in each piece of its upper row, under TMA's 64-byte swizzle.
    for (int i = 0; i < 4; ++i) offsets[i] = upper * kPackedBytes + 16 * (i ^ lane / 8) + 2 * (lane % 4);
    ptx::pin(offsets);
    uint32_t codes[2][8];
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const auto& stage = feed.acquireStage();
      uint32_t nibbles[16];
#pragma unroll
      for (int i = 0; i < 16; ++i)
        nibbles[i] = *reinterpret_cast<const uint16_t*>(stage.a[0] + i % 2 * toLower + offsets[i / 4] + i / 2 % 2 * 8);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        for (int i = 0; i < 8; ++i) codes[half][i] = Int4Format::widenFour(nibbles[8 * half + i]);
        ptx::pin(codes[half]);
        ptx::beginProducts();
        const ptx::SharedMatrix tokens = ptx::SharedMatrix(stage.weights) + 64 * half;
        ptx::multiplyAsync(sums, codes[half], tokens, step > 0 || half > 0);
        ptx::multiplyAsync(sums, codes[half] + 4, tokens + 32, true);
        ptx::commitProducts();
        ptx::waitForProducts<1>();
        if (half == 0 && step > 0) feed.release();
      }
    }
    ptx::waitForProducts<0>();
    ptx::pin(sums);
    feed.release();
  }

  template <class Feed>
  static __device__ void finish(Sums&, Feed&) {}
};

// A warp has 16 result columns of every token. They pass through its box, 64 tokens at a time, and leave by rows.
template <class Config>
class TransposedStore {
  using Rows = typename Config::Rows;
  static constexpr int kTokens = Config::Tile::kColumns;

 public:
  static constexpr int kStagingBytes = 64 * 16 * sizeof(float);

  // The transpose's factors are the tokens' scales.
  __device__ TransposedStore(const Params<StreamKScheduler>&, const Rows& rows, const float2* factors, uint8_t* box)
      : rows_(rows), tokenScales_(factors), box_(reinterpret_cast<float*>(box)) {}

  // `origin` is the first token, and the warp's first row of the transpose.
  __device__ void prefetch(int2 origin) {
    const Epilogue& epilogue = rows_.epilogue;
    for (int half = 0; half < 2; ++half)
      factors_[half] = epilogue.columnFactors(half, rows_.firstColumnOf(origin.y, half, 8) + lane() / 4);
    if (!epilogue.residual.data || origin.y >= epilogue.columns) return;
    for (int token = origin.x + lane(); token < min(origin.x + kTokens, epilogue.rows); token += 32)
      ptx::prefetchLinesToL2<1>(epilogue.residual.at(token, origin.y));
  }

  __device__ void store(const int32_t (&sums)[kTokens / 2], int2 origin) const {
    const Epilogue& epilogue = rows_.epilogue;
    const int half = lane() % 2;
    const int column = half && epilogue.isSwiglu() ? epilogue.columns : rows_.firstColumnOf(origin.y, half, 8);
#pragma unroll
    for (int first = 0; first < kTokens; first += 64) {
      if (origin.x + first >= epilogue.rows) return;
      place(sums, first);
      __syncwarp();
      EightResults batch[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        auto four = [&](int from) { return *reinterpret_cast<float4*>(at(16 * i, lane() / 2, 8 * half + from)); };
        batch[i] = {origin.x + first + 16 * i + int(lane() / 2), column, four(0), four(4)};
      }
      __syncwarp();
      storeEights(epilogue, rows_.out, batch);
    }
  }

 private:
  static __device__ uint32_t lane() { return threadIdx.x % 32; }

  // Two tokens fill the banks. The swizzle keeps apart both the columns that go in and the rows that come out.
  __device__ float* at(int eight, uint32_t token, uint32_t column) const {
    const uint32_t pair = token / 2;
    return box_ + 16 * eight + 32 * pair + ((token % 2 * 16 + column) ^ (pair % 4 * 8 + pair % 2 * 4));
  }

  __device__ void place(const int32_t (&sums)[kTokens / 2], int first) const {
    float y[8][4];
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      const float scale = tokenScales_[first + i / 4 * 8 + lane() % 4 * 2 + i % 2].x;
      y[i / 4][i % 4] = dequantize(Int4Format::finish(sums[first / 2 + i]), scale, factors_[i / 2 % 2]);
    }
    if (rows_.epilogue.isSwiglu()) {
#pragma unroll
      for (auto& four : y) four[0] = swiglu(four[0], four[2]), four[1] = swiglu(four[1], four[3]);
    }
#pragma unroll
    for (int i = 0; i < 32; ++i) *at(i / 4 * 8, lane() % 4 * 2 + i % 2, i / 2 % 2 * 8 + lane() / 4) = y[i / 4][i % 4];
  }

  const Rows& rows_;
  const float2* tokenScales_;
  float* box_;
  float2 factors_[2];
};

struct Int4Params {
  Params<StreamKScheduler> transpose;
  PackedRows rows;
  WARPFUSE_FIELDS(transpose, rows)
};

template <int Tokens>
struct Int4Config : Config<TileShape<kRows, Tokens>, WideningLoop<Tokens>> {
  using Rows = PackedRows;
  template <class Self>
  using Store = TransposedStore<Self>;
};

template <int Tokens>
__global__ void __launch_bounds__(Int4Config<Tokens>::Tile::kThreads, 1)
    int4Gemm(const __grid_constant__ Int4Params p) {
  multiplyTiles<Int4Config<Tokens>>(p.transpose, p.rows);
}

template <int Tokens>
void addTokens() {
  add<Int4Config<Tokens>>("hopper.int4", int4Gemm<Tokens>);
}

WARPFUSE_KERNELS() { addTokens<64>(), addTokens<128>(), addTokens<256>(); }

}  // namespace
}  // namespace warpfuse::tiles
