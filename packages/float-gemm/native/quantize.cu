// Floats to E4M3, with a scale for each row, each run of 128 values, or each 128 x 128 square. A thread holds 16
// consecutive values at a time, which stay in registers between finding the maximum and rounding.
#include <warpfuse/block.cuh>
#include <warpfuse/e4m3.cuh>
#include <warpfuse/ptx/cache.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/stored_sixteen.cuh>

namespace warpfuse {
namespace {

constexpr int kMostThreads = 1024, kHeld = 2;
constexpr int kRun = 128, kRunLanes = kRun / 16, kRunsPerBlock = 32;

template <class T>
struct Values : StoredSixteen<T> {
  __device__ uint32_t largest() {
    uint32_t most = 0;
#pragma unroll
    for (int i = 0; i < 16; ++i) most = max(most, magnitudeBits((*this)[i]));
    return most;
  }

  __device__ uint4 codes(const Fp8Scale& scale) {
    Values& x = *this;
    auto four = [&](int i) { return scale.pack({x[i], x[i + 1], x[i + 2], x[i + 3]}); };
    return {four(0), four(4), four(8), four(12)};
  }
};

__device__ void storeCodes(uint4 codes, uint8_t* row, int first, int columns) {
  if (first + 16 <= columns && uintptr_t(row) % 16 == 0) {
    *reinterpret_cast<uint4*>(row + first) = codes;
  } else if (first < columns) {
    const uint32_t words[] = {codes.x, codes.y, codes.z, codes.w};
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      if (first + i < columns) row[first + i] = words[i / 4] >> i % 4 * 8;
    }
  }
}

template <class T>
struct RowParams {
  View<const T, 2> x;  // [rows, columns]
  View<uint8_t, 2> data;
  View<float, 1> scale;
  int32_t rows, columns;
  int32_t ahead;  // A block prefetches the row this far on, unless that is 0.
  WARPFUSE_FIELDS(x, data, scale, rows, columns, ahead)
};

// A block for each row. What its registers cannot hold is read again, from L2.
template <class T>
__global__ void __launch_bounds__(kMostThreads) quantizeRows(const __grid_constant__ RowParams<T> p) {
  const T* row = p.x.at(blockIdx.x);
  const int chunk = 16 * blockDim.x, own = 16 * threadIdx.x;
  auto read = [&](int first) {
    Values<T> values;
    values.load(row, first + own, p.columns);
    return values;
  };
  ptx::enterGrid();

  Values<T> held[kHeld] = {read(0), read(chunk)};
  if (threadIdx.x == 0 && p.ahead > 0 && blockIdx.x + p.ahead < p.rows) {
    ptx::prefetchToL2(p.x.at(blockIdx.x + p.ahead), p.columns * sizeof(T) / 16 * 16);
  }
  uint32_t largest = max(held[0].largest(), held[1].largest());
#pragma unroll 1
  for (int first = kHeld * chunk; first < p.columns; first += chunk) largest = max(largest, read(first).largest());
  const Fp8Scale scale(blockMax(largest));

  uint8_t* codes = p.data.at(blockIdx.x);
#pragma unroll
  for (int i = 0; i < kHeld; ++i) storeCodes(held[i].codes(scale), codes, i * chunk + own, p.columns);
#pragma unroll 1
  for (int first = kHeld * chunk; first < p.columns; first += chunk) {
    storeCodes(read(first).codes(scale), codes, first + own, p.columns);
  }
  if (threadIdx.x == 0) *p.scale.at(blockIdx.x) = scale.stored();
}

template <class T>
struct RunParams {
  View<const T, 2> x;  // Rows of `x` and `data` are aligned to 16 bytes.
  View<uint8_t, 2> data;
  View<float, 2> scale;
  int64_t runs;
  Divisor runsPerRow;
  WARPFUSE_FIELDS(x, data, scale, runs, runsPerRow)
};

template <class T>
__global__ void __launch_bounds__(kRunsPerBlock* kRunLanes) quantizeRuns(const __grid_constant__ RunParams<T> p) {
  const int64_t run = int64_t(blockIdx.x) * kRunsPerBlock + threadIdx.x / kRunLanes;
  const auto [row, index] = p.runsPerRow.divide(min(run, p.runs - 1));
  const int64_t first = index * kRun + threadIdx.x % kRunLanes * 16;
  ptx::enterGrid();

  Values<T> values;
  values.loadAligned(p.x.at(row) + first);
  const Fp8Scale scale(warpMax<kRunLanes>(values.largest()));
  if (run >= p.runs) return;
  *reinterpret_cast<uint4*>(p.data.at(row) + first) = values.codes(scale);
  if (threadIdx.x % kRunLanes == 0) *p.scale.at(row, index) = scale.stored();
}

template <class T>
struct SquareParams {
  View<const T, 2> x;  // Rows of `x` and `data` are aligned to 16 bytes.
  View<uint8_t, 2> data;
  View<float, 2> scale;
  int32_t rows, across;
  WARPFUSE_FIELDS(x, data, scale, rows, across)
};

template <class T>
__global__ void __launch_bounds__(kRun* kRunLanes) quantizeSquares(const __grid_constant__ SquareParams<T> p) {
  const int down = blockIdx.x / p.across, index = blockIdx.x % p.across;
  const int row = down * kRun + threadIdx.x / kRunLanes, first = index * kRun + threadIdx.x % kRunLanes * 16;
  ptx::enterGrid();

  Values<T> values;
  if (row < p.rows) values.loadAligned(p.x.at(row) + first);
  const Fp8Scale scale(blockMax(values.largest()));
  if (row < p.rows) *reinterpret_cast<uint4*>(p.data.at(row) + first) = values.codes(scale);
  if (threadIdx.x == 0) *p.scale.at(down, index) = scale.stored();
}

template <class T>
void addDType(const std::string& dtype) {
  addKernel("quantize-rows." + dtype, quantizeRows<T>, {kMostThreads});
  addKernel("quantize-runs." + dtype, quantizeRuns<T>, {kRunsPerBlock * kRunLanes});
  addKernel("quantize-squares." + dtype, quantizeSquares<T>, {kRun * kRunLanes});
}

WARPFUSE_KERNELS() {
  addDType<bfloat16>("bfloat16");
  addDType<float16>("float16");
  addDType<float>("float32");
}

}  // namespace
}  // namespace warpfuse
