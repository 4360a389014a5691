// quantizeInt8: a block for each row, 16 consecutive values for each thread at a time. A row of up to two such chunks
// stays in registers between finding its maximum and rounding; a longer one is read again, from L2.
#include <warpfuse/block.cuh>
#include <warpfuse/int8.cuh>
#include <warpfuse/ptx/cache.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/stored_sixteen.cuh>

namespace warpfuse {
namespace {

constexpr int kMostThreads = 1024;

struct Params {
  View<const void, 2> x;  // [rows, columns]
  View<int8_t, 2> data;
  View<float, 1> scale;
  int32_t rows, columns;
  Rotation rotation;
  int32_t ahead;  // A block prefetches the row this far on, unless that is 0.
  WARPFUSE_FIELDS(x, data, scale, rows, columns, rotation, ahead)
};

template <class T>
__global__ void __launch_bounds__(kMostThreads) quantizeRow(const __grid_constant__ Params p) {
  constexpr int kHeld = kIsHopperBuild || sizeof(T) == 2 ? 2 : 1;  // Elsewhere two chunks of FP32 would spill.
  extern __shared__ float4 exchange[];
  const T* row = static_cast<const T*>(p.x.data) + blockIdx.x * p.x.strides[0];
  const int chunk = 16 * blockDim.x, own = 16 * threadIdx.x;
  auto widen = [&](StoredSixteen<T>& stored) {
    alignas(16) Sixteen values;
    stored.widen(values.x);
    if (p.rotation.group > 1) values.rotate<sizeof(T) == 2>(p.rotation, &exchange->x);
    return values;
  };
  auto read = [&](int first) {
    StoredSixteen<T> stored;
    stored.load(row, first + own, p.columns);
    return widen(stored);
  };
  ptx::enterGrid();

  StoredSixteen<T> stored[kHeld];
  for (int i = 0; i < kHeld; ++i) stored[i].load(row, i * chunk + own, p.columns);
  if (threadIdx.x == 0 && p.ahead > 0 && blockIdx.x + p.ahead < p.rows) {
    ptx::prefetchToL2(row + p.ahead * p.x.strides[0], p.columns * sizeof(T) / 16 * 16);
  }
  uint32_t largest = 0;
#pragma unroll 1
  for (int first = kHeld * chunk; first < p.columns; first += chunk) largest = max(largest, read(first).largest());
  const Sixteen held[] = {widen(stored[0]), kHeld == 2 ? widen(stored[kHeld - 1]) : Sixteen{}};
  const RowScale scale(blockMax(max(largest, max(held[0].largest(), held[1].largest()))));

  int8_t* codes = p.data.at(blockIdx.x);
  if (threadIdx.x == 0) *p.scale.at(blockIdx.x) = scale.stored();
  for (int i = 0; i < kHeld; ++i) held[i].store(codes, i * chunk + own, p.columns, scale);
#pragma unroll 1
  for (int first = kHeld * chunk; first < p.columns; first += chunk) {
    read(first).store(codes, first + own, p.columns, scale);
  }
}

WARPFUSE_KERNELS() {
  addKernel("quantize.bfloat16", quantizeRow<bfloat16>, {kMostThreads});
  addKernel("quantize.float16", quantizeRow<float16>, {kMostThreads});
  addKernel("quantize.float32", quantizeRow<float>, {kMostThreads});
}

}  // namespace
}  // namespace warpfuse
