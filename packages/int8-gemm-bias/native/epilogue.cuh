// From integer sums to results. Every program goes through these, so all give the same bits.
//
// A tile's weight rows come in two halves. With SwiGLU they are the gate and up rows of the same result columns;
// without, the second half follows the first.
#pragma once
#include <warpfuse/any_view.cuh>
#include <warpfuse/ptx/math.cuh>

namespace warpfuse {

struct Epilogue {
  View<const float, 1> rowScales;
  FloatView<1> scales[2], biases[2];  // For each half; a bias may be null.
  int32_t rows, columns;              // Of the result.
  DType dtype;
  bool isSwiglu;
  WARPFUSE_FIELDS(rowScales, scales, biases, rows, columns, dtype, isSwiglu)

  // The result columns of a tile whose halves have `halfRows` weight rows.
  __device__ int tileColumns(int halfRows) const { return isSwiglu ? halfRows : 2 * halfRows; }
  __device__ int halfStart(int half, int halfRows) const { return isSwiglu ? 0 : half * halfRows; }

  __device__ float rowScale(int row) const { return *rowScales.at(min(row, rows - 1)); }

  // The scale and the bias. Adding -0 changes nothing, not even the sign of a zero.
  __device__ float2 columnFactors(int half, int column) const {
    column = min(column, columns - 1);
    return {scales[half](column), biases[half].data ? biases[half](column) : -0.0f};
  }
};

// Three roundings and no FMA, as in the unfused form.
__device__ inline float dequantize(int32_t sum, float rowScale, float2 factors) {
  return __fadd_rn(__fmul_rn(__fmul_rn(float(sum), rowScale), factors.x), factors.y);
}

__device__ inline float swiglu(float gate, float up) { return __fmul_rn(ptx::silu(gate), up); }

}  // namespace warpfuse
