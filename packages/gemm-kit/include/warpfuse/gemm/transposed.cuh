// Four-bit weights on the tiled GEMM. wgmma takes only its rows from registers, where codes are widened, so this
// computes the transposed product: a tile's `a` holds 128 weight rows, and its `weights` hold tokens.
#pragma once
#include <warpfuse/gemm/tiles.cuh>
#include <warpfuse/gemm/widening_loop.cuh>
#include <warpfuse/ptx/cache.cuh>

namespace warpfuse::tiles {

constexpr int kTransposedRows = 128;

// What the transpose's own parameters lack.
struct Product {
  CUtensorMap secondHalf;  // Of the weights.
  FloatView<2> out;        // Its rows are whole, aligned vectors of 16 bytes.
  Epilogue epilogue;
  WARPFUSE_FIELDS(secondHalf, out, epilogue)
};

// A stage has a box of 64 weight rows for each half. With SwiGLU, a warp takes 8 rows of both, and else 16 of one.
template <int RowBytes>
struct TransposedRows {
  static constexpr int kHalf = kTransposedRows / 2;

  const Product& product;

  // The result column at which a tile or a warp starts, from its first row in the transpose.
  __device__ int columnOf(int row) const { return product.epilogue.isSwiglu() ? row / 2 : row; }

  // The first of a warp's upper (0) or lower (1) eight rows in a stage.
  __device__ int stageRowOf(int warp, int half) const {
    return product.epilogue.isSwiglu() ? 8 * warp + kHalf * half : 16 * warp + 8 * half;
  }

  __device__ void load(void* box, const CUtensorMap& firstHalf, int depth, int top, ptx::Barrier& landed) const {
    for (int half = 0; half < 2; ++half) {
      ptx::loadBox(static_cast<uint8_t*>(box) + half * kHalf * RowBytes, half ? product.secondHalf : firstHalf,
                   {depth / 2, columnOf(top) + product.epilogue.halfStart(half, kHalf)}, landed);
    }
  }

  __device__ int weightDepthOf(int depth) const { return depth; }
  __device__ int resultRowOf(int row) const { return row; }
};

// A warp has 16 weight rows by every token, and stores 64 tokens at a time. An `origin` is the first token, and the
// warp's first row of the transpose.
template <class Config>
class TransposedStore {
  using Rows = typename Config::Rows;
  using Sums = typename Config::Loop::Sums;
  static constexpr int kTokens = Config::Tile::kColumns;
  static constexpr int kBatch = 64;

  using Batch = std::remove_extent_t<Sums>[kBatch / 2];
  // [group of 8 tokens, half, token of the lane's pair]
  using Results = float[kBatch / 8][2][2];

 public:
  static constexpr int kStagingBytes = kBatch * 32;

  // The transpose's factors are the tokens' scales.
  __device__ TransposedStore(const Params<StreamKScheduler>&, const Rows& rows, const float2* factors, uint8_t* box)
      : rows_(rows), epilogue_(rows.product.epilogue), tokenScales_(factors), box_(reinterpret_cast<uint4*>(box)) {}

  __device__ void prefetch(int2 origin) {
    for (int half = 0; half < 2; ++half)
      factors_[half] =
          epilogue_.columnFactors(half, rows_.columnOf(origin.y) + epilogue_.halfStart(half, 8) + lane() / 4);
    if (!epilogue_.residual.data || origin.y >= epilogue_.columns) return;
#pragma unroll 1
    for (int token = origin.x + lane(); token < min(origin.x + kTokens, epilogue_.rows); token += 32)
      ptx::prefetchLinesToL2<1>(epilogue_.residual.at(token, origin.y));
  }

  __device__ void store(const Sums& sums, int2 origin) const {
#pragma unroll 1
    for (int first = 0; first < min(kTokens, epilogue_.rows - origin.x); first += kBatch) {
      Batch batch;
#pragma unroll
      for (int constant = 0; constant < kTokens; constant += kBatch) {
        if (constant > 0 && constant != first) continue;  // Registers take no index.
        for (int i = 0; i < kBatch / 2; ++i) batch[i] = sums[constant / 2 + i];
        ptx::pin(batch);
      }
      Results y;
      dequantizeBatch(y, batch, first);
      activate(y);
      const int2 corner{origin.x + first, rows_.columnOf(origin.y)};
      if (epilogue_.dtype == DType::Bfloat16) {
        storeThroughBox<bfloat16>(y, corner);
      } else if (epilogue_.dtype == DType::Float16) {
        storeThroughBox<float16>(y, corner);
      } else {
        storeFloats(y, corner);
      }
    }
  }

 private:
  static __device__ int lane() { return threadIdx.x % 32; }

  __device__ void dequantizeBatch(Results& y, const Batch& sums, int first) const {
#pragma unroll
    for (int i = 0; i < kBatch / 2; ++i) {
      const float& ofToken = tokenScales_[first + i / 4 * 8 + lane() % 4 * 2 + i % 2].x;
      y[i / 4][i / 2 % 2][i % 2] = Config::dequantize(sums[i], ofToken, factors_[i / 2 % 2]);
    }
  }

  __device__ void activate(Results& y) const {
    if (epilogue_.isSwiglu()) {
#pragma unroll
      for (auto& [gate, up] : y) gate[0] = swiglu(gate[0], up[0]), gate[1] = swiglu(gate[1], up[1]);
    } else if (std::is_same_v<Sums, float[kTokens / 2]> && epilogue_.activation == Activation::Gelu) {
#pragma unroll
      for (float& it : reinterpret_cast<float (&)[kBatch / 2]>(y)) it = gelu(it);
    }
  }

  // Of the result's rows from `token` on, those in which a column of a half exists.
  __device__ int tokensLeft(int token, int half, int column) const {
    return column < epilogue_.columns && !(half && epilogue_.isSwiglu()) ? epilogue_.rows - token : 0;
  }

  // Eight results of a token. The swizzle keeps apart in the banks both a matrix's eight tokens and four whole tokens.
  __device__ uint4* slot(int token, int half) const { return box_ + 2 * token + (half ^ token / 4 % 2); }

  // Results are transposed into the box 16 tokens at a time, and two lanes store each token.
  // The residual comes the same way back.
  template <class Out>
  __device__ void storeThroughBox(Results& y, int2 corner) const {
    constexpr int kSixteens = kBatch / 16;
    const int token = corner.x + lane() / 2;
    const int column = corner.y + lane() % 2 * 8;
    const int left = tokensLeft(token, lane() % 2, column);
    uint4* const byTokens = slot(lane() / 2, lane() % 2);
    uint4* const byMatrices = slot(lane() / 16 * 8 + lane() % 8, lane() / 8 % 2);
    auto at = [&](const FloatView<2>& in, int i) {
      return reinterpret_cast<uint4*>(in.data + (token + 16 * i) * in.strides[0] + column);
    };
    if (epilogue_.residual.data) {
      uint4 loaded[kSixteens];
      for (int i = 0; i < kSixteens; ++i) loaded[i] = 16 * i < left ? *at(epilogue_.residual, i) : uint4{};
      for (int i = 0; i < kSixteens; ++i) byTokens[32 * i] = loaded[i];
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kSixteens; ++i) {
        uint32_t pairs[4];
        ptx::loadMatricesTransposed(pairs, byMatrices + 32 * i);
        for (int j = 0; j < 4; ++j) {
          float* two = y[2 * i + j / 2][j % 2];
          const float2 residual = unpackPair<Out>(pairs[j]);
          two[0] = __fadd_rn(two[0], residual.x), two[1] = __fadd_rn(two[1], residual.y);
        }
      }
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kSixteens; ++i) {
      uint32_t pairs[4];
      for (int j = 0; j < 4; ++j)
        pairs[j] = ptx::transposeMatrix(packPair<Out>(y[2 * i + j / 2][j % 2][0], y[2 * i + j / 2][j % 2][1]));
      ptx::storeMatrices(byMatrices + 32 * i, pairs);
    }
    __syncwarp();
    uint4 eights[kSixteens];
    for (int i = 0; i < kSixteens; ++i) eights[i] = byTokens[32 * i];
    for (int i = 0; i < kSixteens; ++i) {
      if (16 * i < left) *at(rows_.product.out, i) = eights[i];
    }
  }

  // Eight lanes fill a sector of a token, so these need no box.
  __device__ void storeFloats(Results& y, int2 corner) const {
    auto forEachResult = [&](const FloatView<2>& in, auto visit) {
      const int token = corner.x + lane() % 4 * 2;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int column = corner.y + 8 * half + lane() / 4;
        const int left = tokensLeft(token, half, column);
        float* place = reinterpret_cast<float*>(in.data) + token * in.strides[0] + column;
#pragma unroll
        for (int i = 0; i < kBatch / 4; place += (i % 2 ? 7 : 1) * in.strides[0], ++i) {
          if (i / 2 * 8 + i % 2 < left) visit(y[i / 2][half][i % 2], *place);
        }
      }
    };
    if (epilogue_.residual.data)
      forEachResult(epilogue_.residual, [](float& it, float other) { it = __fadd_rn(it, other); });
    forEachResult(rows_.product.out, [](float it, float& place) { place = it; });
  }

  const Rows& rows_;
  const Epilogue& epilogue_;
  const float2* tokenScales_;
  uint4* box_;
  float2 factors_[2];
};

// A kernel derives from this, and adds `dequantize(sum, tokenScale, columnFactors)`.
template <class Widener, int Tokens>
struct TransposedConfig : Config<TileShape<kTransposedRows, Tokens>, WideningLoop<Widener, Tokens>> {
  using Rows = typename Widener::Rows;
  template <class Self>
  using Store = TransposedStore<Self>;
};

}  // namespace warpfuse::tiles
