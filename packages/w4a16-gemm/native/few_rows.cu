// Up to 8 tokens, at the speed of reading the weights. A block takes 16 to 48 whole weight rows and its warps share out
// the depth, so no block waits for another, and both operands go from global memory straight into registers.
//
// A sum does not care in which order its terms come. So a lane takes a whole chunk of a row, with its one scale and the
// 32 activations that meet it, and feeds them to whichever places of the product are its own.
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/mma.cuh>

#include "formats.cuh"

namespace warpfuse::w4 {
namespace {

struct FewRowsParams {
  View<const uint16_t, 2> a;
  Weight weight;
  FloatView<2> out;
  Epilogue epilogue;
  int32_t prefetchBytes;  // Of each weight row.
  uint32_t firstWave;     // Blocks that may start while the previous kernel runs, and prefetch meanwhile.
  WARPFUSE_FIELDS(a, weight, out, epilogue, prefetchBytes, firstWave)
};

// A product's upper 8 rows are of the tile's first half, and its lower 8 of the second. As in planFewRows.ts.
template <class WeightFormat, int Height>
struct FewRows {
  using Format = WeightFormat;
  static constexpr int kProducts = Height / 16;
  static constexpr int kHalf = Height / 2;
  static constexpr int kMostThreads = Height == 16 ? 768 : Height == 32 ? 512 : 384;
  using Sums = float[kProducts][4];
};

// A lane's chunk of each of its weight rows, and what meets it.
template <class Config>
struct Loaded {
  using Format = typename Config::Format;

  Chunk codes[Config::kProducts][2];
  StoredScales scales[Config::kProducts][2];
  Vector<uint32_t, 4> a[4];

  // A chunk past the end repeats the last one, and gets the scale 0.
  __device__ void load(const Weight& weight, const uint32_t (*rows)[2], const uint16_t* token, int chunk) {
    chunk = min(chunk, weight.chunks - 1);
#pragma unroll
    for (int i = 0; i < 2 * Config::kProducts; ++i) {
      const uint32_t row = rows[i / 2][i % 2];
      const auto* source = reinterpret_cast<const uint4*>(weight.chunkAt(row, chunk));
      codes[i / 2][i % 2] = __builtin_bit_cast(Chunk, __ldcs(source));
      scales[i / 2][i % 2] = Format::load(weight, row, chunk);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) a[i] = reinterpret_cast<const Vector<uint32_t, 4>*>(token + kChunk * chunk)[i];
  }

  __device__ void multiply(typename Config::Sums& sums, const Weight& weight, int chunk) const {
#pragma unroll
    for (int product = 0; product < Config::kProducts; ++product) {
      uint32_t factors[2];
      for (int half = 0; half < 2; ++half)
        factors[half] = Format::factorsOf(weight, scales[product][half]) & -uint32_t(chunk < weight.chunks);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int pair = i % 4, word = i / 4 * 2;
        uint32_t fragment[4];
        for (int j = 0; j < 4; ++j)
          fragment[j] = Format::widen(codes[product][j % 2][word + j / 2], pair, factors[j % 2]);
        ptx::multiply<typename Format::Element>(sums[product], fragment, a[pair][word], a[pair][word + 1]);
      }
    }
  }
};

// Adds up the warps' sums in their order. A thread finishes one place of both halves, for one token at a time.
template <class Config>
__device__ void finish(const FewRowsParams& p, const typename Config::Sums& sums, int firstColumn) {
  constexpr int kHalf = Config::kHalf;
  constexpr float kSumScale = Config::Format::kSumScale;
  extern __shared__ float2 memory[];
  auto* partials = reinterpret_cast<float2(*)[8][kHalf]>(memory);  // One for each warp.
  const Epilogue& epilogue = p.epilogue;
  const int lane = threadIdx.x % 32, place = threadIdx.x % kHalf;
#pragma unroll
  for (int i = 0; i < 2 * Config::kProducts; ++i) {
    const float* four = sums[i / 2];
    partials[threadIdx.x / 32][lane % 4 * 2 + i % 2][i / 2 * 8 + lane / 4] = {four[i % 2], four[i % 2 + 2]};
  }
  const int columns[] = {firstColumn + place, firstColumn + epilogue.halfStart(1, kHalf) + place};
  const float2 factors[] = {epilogue.columnFactors(0, columns[0]), epilogue.columnFactors(1, columns[1])};
  __syncthreads();

  const int tokensAtOnce = blockDim.x / kHalf;
  if (threadIdx.x >= tokensAtOnce * kHalf) return;
#pragma unroll 1
  for (int token = threadIdx.x / kHalf; token < epilogue.rows; token += tokensAtOnce) {
    float2 total{};
#pragma unroll 4
    for (int warp = 0; warp < blockDim.x / 32; ++warp) {
      total.x += partials[warp][token][place].x;
      total.y += partials[warp][token][place].y;
    }
    float y[] = {dequantize(total.x, kSumScale, factors[0]), dequantize(total.y, kSumScale, factors[1])};
    if (epilogue.isSwiglu()) y[0] = swiglu(y[0], y[1]);
    if (epilogue.activation == Activation::Gelu) y[0] = gelu(y[0]), y[1] = gelu(y[1]);
    if (epilogue.residual.data) {
      for (int half = 0; half < 2; ++half)
        y[half] += columns[half] < epilogue.columns ? epilogue.residual(token, columns[half]) : 0.0f;
    }
    if (columns[0] < epilogue.columns) p.out.store(y[0], token, columns[0]);
    if (columns[1] < epilogue.columns && !epilogue.isSwiglu()) p.out.store(y[1], token, columns[1]);
  }
}

template <class Config>
__global__ void __launch_bounds__(Config::kMostThreads, 1) fewRows(const __grid_constant__ FewRowsParams p) {
  constexpr int kHalf = Config::kHalf;
  const Weight& weight = p.weight;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int firstColumn = blockIdx.x * p.epilogue.tileColumns(kHalf);
  auto rowOf = [&](int half, int index) { return weight.rowOf(p.epilogue, firstColumn, kHalf, half, index); };
  if (threadIdx.x < 2 * kHalf && blockIdx.x < p.firstWave && p.prefetchBytes > 0) {
    const uint32_t row = rowOf(threadIdx.x / kHalf, threadIdx.x % kHalf);
    weight.prefetchCodes(row, 0, p.prefetchBytes);
    weight.prefetchScales<typename Config::Format>(row, 0, weight.chunks);
  }
  uint32_t rows[Config::kProducts][2];
  for (int i = 0; i < 2 * Config::kProducts; ++i) rows[i / 2][i % 2] = rowOf(i % 2, i / 2 * 8 + lane / 4);
  const uint16_t* token = p.a.at(min(lane / 4, p.epilogue.rows - 1));
  ptx::enterGrid();

  // A warp reads a whole line of each row at a time. The other warps of its SM multiply while it waits.
  typename Config::Sums sums = {};
#pragma unroll 1
  for (int first = 8 * warp; first < weight.chunks; first += 8 * (blockDim.x / 32)) {
    Loaded<Config> loaded[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) loaded[i].load(weight, rows, token, first + 4 * i + lane % 4);
    __syncwarp();  // Keeps every load ahead of the first product.
#pragma unroll
    for (int i = 0; i < 2; ++i) loaded[i].multiply(sums, weight, first + 4 * i + lane % 4);
  }
  finish<Config>(p, sums, firstColumn);
}

template <class Config>
void add(const std::string& name) {
  addKernel(name + "." + std::to_string(2 * Config::kHalf), fewRows<Config>, {Config::kMostThreads});
}

WARPFUSE_KERNELS() {
  forEachFormat("few-rows", []<class Format>(Format, const std::string& name) {
    add<FewRows<Format, 16>>(name);
    add<FewRows<Format, 32>>(name);
    add<FewRows<Format, 48>>(name);
  });
}

}  // namespace
}  // namespace warpfuse::w4
