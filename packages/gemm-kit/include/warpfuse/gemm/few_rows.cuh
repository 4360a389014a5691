// Up to 32 rows, at the speed of reading the weights. They go from global memory straight into the tensor cores'
// 16-row operand. A block takes two halves of 16 weight rows, and its warps share out the depth.
//
// A sum does not care in which order its terms come, so a lane loads 16 consecutive bytes of both operands and feeds
// them to whichever places of the product are its own.
#pragma once
#include <warpfuse/gemm/portable_format.cuh>
#include <warpfuse/ptx/cache.cuh>
#include <warpfuse/ptx/grid.cuh>

namespace warpfuse::portable {

constexpr int kMostThreads = 512;

// Of each weight row. Prefetching whole rows was 20% slower (H100; `warpfuse bench int8Gemm`).
constexpr int kPrefetchBytes = 512;

template <class F>
struct FewRowsParams {
  View<const typename F::A, 2> a;
  View<const typename F::Weight, 2> weights[2];
  FloatView<2> out;
  Epilogue epilogue;
  BlockScales blockScales;
  int32_t weightBytes;  // Of a row; a multiple of 16.
  uint32_t firstWave;   // Blocks that may start while the previous kernel runs, and prefetch meanwhile.
  WARPFUSE_FIELDS(a, weights, out, epilogue, blockScales, weightBytes, firstWave)
};

using Words = Vector<uint32_t, 4>;

// A lane's share of 64 bytes of each weight row, and of the activations that meet them, which are `kParts` times as
// long.
template <class F, int RowGroups>
struct LoadedChunk {
  using Format = F;
  static constexpr int kRowGroups = RowGroups;

  Words weights[4] = {};
  Words a[RowGroups][F::kParts] = {};

  __device__ void load(const char* const* weightRows, const char* const* rows, int offset) {
    for (int i = 0; i < 4; ++i)
      reinterpret_cast<uint4&>(weights[i]) = __ldcs(reinterpret_cast<const uint4*>(weightRows[i] + offset));
    for (int i = 0; i < RowGroups; ++i) {
      for (int j = 0; j < F::kParts; ++j) a[i][j] = reinterpret_cast<const Words*>(rows[i] + offset * F::kParts)[j];
    }
  }

  // With two parts, the activations that meet one word of weights.
  __device__ uint2 pairOfWords(int group, int word) const {
    return {a[group][word / 2][word % 2 * 2], a[group][word / 2][word % 2 * 2 + 1]};
  }

  // Two words of operands that the tensor cores take as they are.
  __device__ void multiplyWords(typename F::Sum* sums, int half, int group, int word) const {
    const Words &upper = weights[2 * half], &lower = weights[2 * half + 1];
    const uint32_t w[] = {upper[word], lower[word], upper[word + 1], lower[word + 1]};
    F::multiply(sums, w, a[group][0][word], a[group][0][word + 1]);
  }
};

template <class F, int RowGroups, bool = F::kHasFp8Weights>
struct Chunk : LoadedChunk<F, RowGroups> {
  __device__ void multiply(typename F::Sum (&sums)[2][RowGroups][4]) const {
#pragma unroll
    for (int word = 0; word < 4; word += 2) {
      for (int half = 0; half < 2; ++half) {
        for (int i = 0; i < RowGroups; ++i) this->multiplyWords(sums[half][i], half, i, word);
      }
    }
  }
};

template <class F, int RowGroups>
struct Chunk<F, RowGroups, true> : LoadedChunk<F, RowGroups> {
  RunScales<F> scales;  // Lane l has those of row l.

  __device__ uint2 activations(int group, int word) const {
    if constexpr (F::kHasFp8A) {
      return F::widen(this->a[group][0][word]);
    } else {
      return this->pairOfWords(group, word);
    }
  }

  __device__ void multiplyRun(float (&run)[4], int half, int group) const {
    if constexpr (F::kMultipliesFp8) {
      for (int word = 0; word < 4; word += 2) this->multiplyWords(run, half, group, word);
    } else {
      const Words &upper = this->weights[2 * half], &lower = this->weights[2 * half + 1];
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        const uint2 above = F::widen(upper[word]), below = F::widen(lower[word]), x = activations(group, word);
        const uint32_t w[] = {above.x, below.x, above.y, below.y};
        F::multiply(run, w, x.x, x.y);
      }
    }
  }

  __device__ void multiply(float (&sums)[2][RowGroups][4]) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float ofLane = scales.row * scales.halves[half];
#pragma unroll
      for (int i = 0; i < RowGroups; ++i) {
        float run[4] = {};
        multiplyRun(run, half, i);
        for (int row = 0; row < 2; ++row) {
          const float scale = F::kHasFp8A ? __shfl_sync(~0u, ofLane, 8 * i + threadIdx.x % 4 * 2 + row) : ofLane;
          for (int j = row; j < 4; j += 2) sums[half][i][j] = fmaf(run[j], scale, sums[half][i][j]);
        }
      }
    }
  }
};

// On Blackwell, FP8 weights with more than 8 rows need more than 128 registers. As in portableLaunches.ts.
template <class ThisChunk>
constexpr bool kIsHalved = kIsBlackwellBuild && ThisChunk::Format::kHasFp8Weights && ThisChunk::kRowGroups > 1;

template <class ThisChunk>
__global__ void __launch_bounds__(kIsHalved<ThisChunk> ? kMostThreads / 2 : kMostThreads, 1)
    fewRows(const __grid_constant__ FewRowsParams<typename ThisChunk::Format> p) {
  using F = typename ThisChunk::Format;
  using Sum = typename F::Sum;
  constexpr int kHalf = 16, kRowGroups = ThisChunk::kRowGroups;
  constexpr int kInFlight = kIsBlackwellBuild && kRowGroups == 4 ? 1 : 256 / sizeof(ThisChunk);  // Or it would spill.
  extern __shared__ uint4 memory[];
  auto* partials = reinterpret_cast<Sum(*)[8 * kRowGroups][2 * kHalf + 4]>(memory);  // One for each warp.
  const int warps = blockDim.x / 32;
  const Epilogue& epilogue = p.epilogue;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, columns = epilogue.tileColumns(kHalf);
  const int firstColumn = blockIdx.x * columns;

  // Rows past the end repeat the last one; their results are not stored.
  auto columnOf = [&](int tileRow) {
    return firstColumn + epilogue.halfStart(tileRow / kHalf, kHalf) + tileRow % kHalf;
  };
  auto weightRow = [&](int tileRow) {
    return reinterpret_cast<const char*>(p.weights[tileRow / kHalf].at(min(columnOf(tileRow), epilogue.columns - 1)));
  };
  if (warp == 0 && blockIdx.x < p.firstWave) ptx::prefetchToL2(weightRow(lane), min(p.weightBytes, kPrefetchBytes));
  const char *weightRows[4], *rows[kRowGroups];
  for (int i = 0; i < 4; ++i) weightRows[i] = weightRow(8 * i + lane / 4);
  for (int i = 0; i < kRowGroups; ++i) {
    rows[i] = reinterpret_cast<const char*>(p.a.at(min(8 * i + lane / 4, epilogue.rows - 1)));
  }
  ptx::enterGrid();

  // In the end, lane l finishes tile row l, and a warp takes one result row at a time.
  const float2 factors = epilogue.columnFactors(lane / kHalf, columnOf(lane));
  const float rowScales = epilogue.rowScale(lane);

  Sum sums[2][kRowGroups][4] = {};
#pragma unroll 1
  for (int first = 0; first < p.weightBytes; first += kInFlight * warps * 64) {
    ThisChunk chunks[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int offset = first + (warp * kInFlight + i) * 64 + lane % 4 * 16;
      if (offset >= p.weightBytes) continue;
      chunks[i].load(weightRows, rows, offset);
      if constexpr (F::kHasFp8Weights) chunks[i].scales.load(p.blockScales, epilogue, lane, firstColumn, offset);
    }
#pragma unroll
    for (const ThisChunk& chunk : chunks) chunk.multiply(sums);
  }

#pragma unroll
  for (int i = 0; i < 2 * kRowGroups * 4; ++i) {
    const int half = i / (4 * kRowGroups), group = i / 4 % kRowGroups, j = i % 4;
    partials[warp][8 * group + lane % 4 * 2 + j % 2][kHalf * half + j / 2 * 8 + lane / 4] = sums[half][group][j];
  }
  __syncthreads();
  for (int row = warp; row < epilogue.rows; row += warps) {
    Sum total = 0;
    for (int w = 0; w < warps; ++w) total += partials[w][row][lane];
    float y = dequantize(F::finish(total), __shfl_sync(~0u, rowScales, row), factors);
    if (epilogue.isSwiglu()) y = swiglu(y, __shfl_down_sync(~0u, y, kHalf));
    if (lane >= columns || firstColumn + lane >= epilogue.columns) continue;
    if (!F::kIsInteger && epilogue.activation == Activation::Gelu) y = gelu(y);
    if (epilogue.residual.data) y = __fadd_rn(y, epilogue.residual(row, firstColumn + lane));
    p.out.store(y, row, firstColumn + lane);
  }
}

// `Chunks<n>` serves up to 8 n rows.
template <template <int> class Chunks>
void addFewRows(const std::string& family) {
  addKernel(family + ".8", fewRows<Chunks<1>>, {kMostThreads});
  addKernel(family + ".16", fewRows<Chunks<2>>, {kMostThreads});
  addKernel(family + ".32", fewRows<Chunks<4>>, {kMostThreads});
}

}  // namespace warpfuse::portable
