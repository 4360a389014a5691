// The skeleton of the fused operations: load a row into registers, apply a functor, store in an output format.
// `parts` blocks share a row, and each thread holds 16 or 32 of its values.
#pragma once
#include <warpfuse/ptx/cache.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "output_format.cuh"

namespace warpfuse {

constexpr int kMostRowThreads = 1024;

struct RowParams {
  View<const uint16_t, 3> x, y;  // [rows, heads, size]; y may be null.
  FloatView<1> weight;           // [size]; may be null.
  View<uint16_t, 2> sum;         // [rows, columns]; may be null.
  Output output;
  Divisor size;
  int32_t rows, columns, parts, weightBytes;
  int32_t ahead;  // A block prefetches the row this far on, unless that is 0.
  float eps, weightOffset;
  int32_t from;  // The first column that an activation applies to.
  WARPFUSE_FIELDS(x, y, weight, sum, output, size, rows, columns, parts, weightBytes, ahead, eps, weightOffset, from)
};

// What a functor may say of itself, with the usual answers.
struct RowFunctor {
  static constexpr bool kHasWeight = false, kTakesLongRows = true;
  static constexpr bool kSumsRow = false;  // As in its plan. One block then holds the row, and x and y have one head.
};

// A thread's share of a row, as a functor sees it: `kEights` eights of each operand, zero past the row's end.
template <class T, class Functor, int kEightsHeld, int kRunLength>
class RowShare : public Place<kEightsHeld> {
 public:
  using Element = T;
  static constexpr int kEights = kEightsHeld, kRun = kRunLength;
  const RowParams& p;

  __device__ explicit RowShare(const RowParams& params) : p(params) {
    const uint32_t parts = Functor::kSumsRow ? 1 : p.parts;
    const int thread = blockIdx.x % parts * blockDim.x + threadIdx.x, threads = parts * blockDim.x;
    this->row = blockIdx.x / parts, this->columns = p.columns;
#pragma unroll
    for (int k = 0; k < kEights; ++k) this->first[k] = 8 * ((k / kRun * threads + thread) * kRun + k % kRun);
  }

  __device__ void load() {
#pragma unroll
    for (int k = 0; k < kEights; ++k) {
      const auto [head, column] = locate(k);
      if (this->has(k)) x_[k] = loadVector(p.x.at(this->row, head) + column);
      if (this->has(k) && p.y.data) y_[k] = loadVector(p.y.at(this->row, head) + column);
      if (kHoldsWeight && this->has(k)) weight_[k].load(p.weight, column);
    }
  }

  __device__ Eight x(int k) const { return Eight::unpack<T>(x_[k]); }
  __device__ Eight y(int k) const { return Eight::unpack<T>(y_[k]); }

  __device__ Eight weight(int k) const {
    RawEight raw = weight_[k];
    if (!kHoldsWeight && this->has(k)) raw.load(p.weight, locate(k).y);
    return raw.widen(p.weight.dtype);
  }

 private:
  // Beside 32 values of each operand, the registers have no room for weights.
  static constexpr bool kHoldsWeight = Functor::kHasWeight && kEights == 2;

  // The head, and the column within it.
  __device__ int2 locate(int k) const {
    if (Functor::kSumsRow) return {0, this->first[k]};
    const auto [head, column] = p.size.divide(this->first[k]);
    return {int(head), int(column)};
  }

  uint4 x_[kEights] = {}, y_[kEights] = {};
  RawEight weight_[kEights];
};

template <class Functor, class T, class Format, int kEights>
__global__ void __launch_bounds__(kMostRowThreads) fusedRows(const __grid_constant__ RowParams p) {
  RowShare<T, Functor, kEights, Format::kRun> share(p);
  // In a decoding step the operands wait in L2, but the weights would come from memory.
  if (Functor::kHasWeight && blockIdx.x == 0 && threadIdx.x == 0) ptx::prefetchToL2(p.weight.data, p.weightBytes);
  const Format format(Functor::kSumsRow ? 1 : p.parts);
  ptx::enterGrid();

  share.load();
  if (threadIdx.x == 0 && p.ahead > 0 && share.row + p.ahead < p.rows) {
    ptx::prefetchToL2(p.x.at(share.row + p.ahead), sizeof(T) * p.columns);
    if (p.y.strides[0] != 0) ptx::prefetchToL2(p.y.at(share.row + p.ahead), sizeof(T) * p.columns);
  }
  Eight values[kEights];
  Functor{}(share, values);
  // A norm of nothing, with no eps, is NaN, which must not reach the row's maximum.
#pragma unroll
  for (int k = 0; k < kEights; ++k) {
    if (Functor::kHasWeight && !share.has(k)) values[k] = {};
  }
  if (!std::is_same_v<Format, FloatFormat<T>> && p.output.floats.data) {
#pragma unroll
    for (int k = 0; k < kEights; ++k) {
      if (share.has(k)) storeVector(p.output.floats.at(share.row) + share.first[k], values[k].template pack<T>());
    }
  }
  format.store(p.output, share, values);
}

template <class Functor, class T, class Format>
void addFusedFormat(const std::string& stem) {
  const std::string name = stem + Format::kName;
  addKernel(name + ".16", fusedRows<Functor, T, Format, 2>, {kMostRowThreads});
  // A row that needs no reduction is cut into more parts instead.
  if constexpr (Functor::kTakesLongRows && (Functor::kSumsRow || Format::kScalesRow)) {
    addKernel(name + ".32", fusedRows<Functor, T, Format, 4>, {kMostRowThreads});
  }
}

template <class Functor, class T>
void addFusedDType(const std::string& stem) {
  addFusedFormat<Functor, T, FloatFormat<T>>(stem);
  addFusedFormat<Functor, T, Int8Format>(stem);
  addFusedFormat<Functor, T, Fp8Format>(stem);
  addFusedFormat<Functor, T, Fp8BlocksFormat>(stem);
}

// Registers an operation in every dtype and format, under the names that planFusedRows asks for.
template <class Functor>
void addFusedOp(const std::string& name) {
  addFusedDType<Functor, bfloat16>(name + ".bfloat16.");
  addFusedDType<Functor, float16>(name + ".float16.");
}

}  // namespace warpfuse
