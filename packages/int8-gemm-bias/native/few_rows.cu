// Up to 32 rows, at the speed of reading the weights. They go from global memory straight into the tensor cores'
// 16-row operand. A block takes two halves of 16 weight rows, and its warps share out the depth.
//
// A sum does not care in which order its terms come, so a lane loads 16 consecutive bytes of both operands and feeds
// them to whichever places of the product are its own.
#include <warpfuse/ptx/cache.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/mma.cuh>

#include <warpfuse/gemm/epilogue.cuh>

namespace warpfuse {
namespace {

constexpr int kHalf = 16, kMostThreads = 512;

// Of each weight row. Prefetching whole rows was 20% slower (H100; `warpfuse bench int8Gemm`).
constexpr int kPrefetchBytes = 512;

struct Params {
  View<const uint8_t, 2> a, weights[2];
  FloatView<2> out;
  Epilogue epilogue;
  int32_t weightBytes;  // Of a row; a multiple of 16.
  uint32_t firstWave;   // Blocks that may start while the previous kernel runs, and prefetch meanwhile.
  WARPFUSE_FIELDS(a, weights, out, epilogue, weightBytes, firstWave)
};

using Words = Vector<uint32_t, 4>;

// A lane's share of 64 bytes of each weight row, and of the activations that meet them.
template <int RowGroups, bool kIsInt4>
struct Chunk {
  Words weights[4] = {};
  Words a[RowGroups][kIsInt4 ? 2 : 1] = {};

  __device__ void load(const uint8_t* const* weightRows, const uint8_t* const* rows, int offset) {
    for (int i = 0; i < 4; ++i)
      reinterpret_cast<uint4&>(weights[i]) = __ldcs(reinterpret_cast<const uint4*>(weightRows[i] + offset));
    for (int i = 0; i < RowGroups; ++i) {
      for (int j = 0; j <= kIsInt4; ++j) a[i][j] = reinterpret_cast<const Words*>(rows[i] + (offset << kIsInt4))[j];
    }
  }

  // A nibble in the high half of a byte is 16 times its value, which the epilogue takes out again.
  __device__ void multiply(int32_t (&sums)[2][RowGroups][4]) const {
#pragma unroll
    for (int word = 0; word < 4; word += kIsInt4 ? 1 : 2) {
      for (int half = 0; half < 2; ++half) {
        const Words &upper = weights[2 * half], &lower = weights[2 * half + 1];
        for (int i = 0; i < RowGroups; ++i) {
          if constexpr (kIsInt4) {
            constexpr uint32_t kHigh = 0xf0f0f0f0;
            const uint32_t w[] = {upper[word] << 4 & kHigh, lower[word] << 4 & kHigh, upper[word] & kHigh,
                                  lower[word] & kHigh};
            const uint32_t first = a[i][word / 2][word % 2 * 2], second = a[i][word / 2][word % 2 * 2 + 1];
            ptx::multiply(sums[half][i], w, __byte_perm(first, second, 0x6420), __byte_perm(first, second, 0x7531));
          } else {
            const uint32_t w[] = {upper[word], lower[word], upper[word + 1], lower[word + 1]};
            ptx::multiply(sums[half][i], w, a[i][0][word], a[i][0][word + 1]);
          }
        }
      }
    }
  }
};

template <int RowGroups, bool kIsInt4>
__global__ void __launch_bounds__(kMostThreads, 1) fewRows(const __grid_constant__ Params p) {
  using ThisChunk = Chunk<RowGroups, kIsInt4>;
  constexpr int kInFlight = 256 / sizeof(ThisChunk), kRows = 8 * RowGroups;
  extern __shared__ int32_t memory[];
  auto* partials = reinterpret_cast<int32_t (*)[kRows][2 * kHalf + 4]>(memory);  // One for each warp.
  const int warps = blockDim.x / 32;
  const Epilogue& epilogue = p.epilogue;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, columns = epilogue.tileColumns(kHalf);
  const int firstColumn = blockIdx.x * columns;

  // Rows past the end repeat the last one; their results are not stored.
  auto columnOf = [&](int tileRow) {
    return firstColumn + epilogue.halfStart(tileRow / kHalf, kHalf) + tileRow % kHalf;
  };
  auto weightRow = [&](int tileRow) {
    return p.weights[tileRow / kHalf].at(min(columnOf(tileRow), epilogue.columns - 1));
  };
  if (warp == 0 && blockIdx.x < p.firstWave) ptx::prefetchToL2(weightRow(lane), min(p.weightBytes, kPrefetchBytes));
  const uint8_t *weightRows[4], *rows[RowGroups];
  for (int i = 0; i < 4; ++i) weightRows[i] = weightRow(8 * i + lane / 4);
  for (int i = 0; i < RowGroups; ++i) rows[i] = p.a.at(min(8 * i + lane / 4, epilogue.rows - 1));
  ptx::enterGrid();

  // In the end, lane l finishes tile row l, and a warp takes one result row at a time.
  const float2 factors = epilogue.columnFactors(lane / kHalf, columnOf(lane));
  const float rowScales = epilogue.rowScale(lane);

  int32_t sums[2][RowGroups][4] = {};
  for (int first = 0; first < p.weightBytes; first += kInFlight * warps * 64) {
    ThisChunk chunks[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int offset = first + (warp * kInFlight + i) * 64 + lane % 4 * 16;
      if (offset < p.weightBytes) chunks[i].load(weightRows, rows, offset);
    }
#pragma unroll
    for (const ThisChunk& chunk : chunks) chunk.multiply(sums);
  }

#pragma unroll
  for (int i = 0; i < 2 * RowGroups * 4; ++i) {
    const int half = i / (4 * RowGroups), group = i / 4 % RowGroups, j = i % 4;
    partials[warp][8 * group + lane % 4 * 2 + j % 2][kHalf * half + j / 2 * 8 + lane / 4] = sums[half][group][j];
  }
  __syncthreads();
  for (int row = warp; row < epilogue.rows; row += warps) {
    int32_t total = 0;
    for (int w = 0; w < warps; ++w) total += partials[w][row][lane];
    float y = dequantize(kIsInt4 ? total >> 4 : total, __shfl_sync(~0u, rowScales, row), factors);
    if (epilogue.isSwiglu()) y = swiglu(y, __shfl_down_sync(~0u, y, kHalf));
    if (lane < columns && firstColumn + lane < epilogue.columns) p.out.store(y, row, firstColumn + lane);
  }
}

template <int RowGroups>
void addRows() {
  addKernel("few-rows.int8." + std::to_string(8 * RowGroups), fewRows<RowGroups, false>, {kMostThreads});
  addKernel("few-rows.int4." + std::to_string(8 * RowGroups), fewRows<RowGroups, true>, {kMostThreads});
}

WARPFUSE_KERNELS() {
  addRows<1>();
  addRows<2>();
  addRows<4>();
}

}  // namespace
}  // namespace warpfuse
