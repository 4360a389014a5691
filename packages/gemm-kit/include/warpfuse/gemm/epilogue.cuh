// From sums to results. Every program goes through these, so all give the same bits for the same sums.
//
// A tile's weight rows come in two halves. With SwiGLU they are the gate and up rows of the same result columns;
// without, the second half follows the first.
#pragma once
#include <warpfuse/any_view.cuh>
#include <warpfuse/ptx/math.cuh>

namespace warpfuse {

// In the order of ACTIVATIONS in Gemm.ts.
enum class Activation : int32_t { None, Swiglu, Gelu };

// residual + gate * activation(sum * rowScale * scale + bias). Each of the tensors may be null.
struct Epilogue {
  View<const float, 1> rowScales;
  FloatView<1> scales[2], biases[2];  // For each half.
  FloatView<1> gate;                  // Only without an activation.
  FloatView<2> residual;              // Of the result's dtype, with dense rows that are aligned to 16 bytes.
  int32_t rows, columns;              // Of the result.
  DType dtype;
  Activation activation;
  WARPFUSE_FIELDS(rowScales, scales, biases, gate, residual, rows, columns, dtype, activation)

  __device__ bool isSwiglu() const { return activation == Activation::Swiglu; }

  __device__ bool hasFactors() const {
    return scales[0].data || scales[1].data || biases[0].data || biases[1].data || gate.data;
  }

  // The result columns of a tile whose halves have `halfRows` weight rows.
  __device__ int tileColumns(int halfRows) const { return isSwiglu() ? halfRows : 2 * halfRows; }
  __device__ int halfStart(int half, int halfRows) const { return isSwiglu() ? 0 : half * halfRows; }

  __device__ float rowScale(int row) const { return rowScales.data ? *rowScales.at(min(row, rows - 1)) : 1.0f; }

  // The scale and the bias, with the gate in both. Adding -0 changes nothing, not even the sign of a zero.
  __device__ float2 columnFactors(int half, int column) const {
    column = min(column, columns - 1);
    const float both = gate.data ? gate(column) : 1.0f;
    return {scales[half].data ? __fmul_rn(scales[half](column), both) : both,
            biases[half].data ? __fmul_rn(biases[half](column), both) : -0.0f};
  }
};

// One scale for each 128 values of an activation row, and for each 128 x 128 block of the weights. They multiply
// inside the sum. Both views are null in the other forms.
struct BlockScales {
  View<const float, 2> a, weights;
  int32_t upBlocks;  // With SwiGLU, the blocks of gate rows that precede up's.
  WARPFUSE_FIELDS(a, weights, upBlocks)

  __device__ const float* ofRow(const Epilogue& epilogue, int row, int block) const {
    return a.at(min(row, epilogue.rows - 1), block);
  }

  __device__ const float* ofColumn(const Epilogue& epilogue, int half, int column, int block) const {
    return weights.at(min(column, epilogue.columns - 1) / 128 + half * upBlocks, block);
  }
};

// Three roundings and no FMA, as in the unfused form.
template <class Sum>
__device__ float dequantize(Sum sum, float rowScale, float2 factors) {
  return __fadd_rn(__fmul_rn(__fmul_rn(float(sum), rowScale), factors.x), factors.y);
}

__device__ inline float swiglu(float gate, float up) { return __fmul_rn(ptx::silu(gate), up); }

__device__ inline float4 swiglu(float4 gate, float4 up) {
  return {swiglu(gate.x, up.x), swiglu(gate.y, up.y), swiglu(gate.z, up.z), swiglu(gate.w, up.w)};
}

using ptx::gelu;

__device__ inline float4 gelu(float4 x) { return {gelu(x.x), gelu(x.y), gelu(x.z), gelu(x.w)}; }

__device__ inline float4 added(float4 x, float4 y) {
  return {__fadd_rn(x.x, y.x), __fadd_rn(x.y, y.y), __fadd_rn(x.z, y.z), __fadd_rn(x.w, y.w)};
}

}  // namespace warpfuse
