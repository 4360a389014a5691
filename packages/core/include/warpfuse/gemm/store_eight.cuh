// Eight neighbouring results of a row on their way out, for programs that store without TMA. The rows of `out` are
// dense, and aligned to 16 bytes.
#pragma once
#include <warpfuse/gemm/epilogue.cuh>

namespace warpfuse {

// The result may replace the residual, so the compiler moves no load above a store. A caller therefore makes several
// of these, which loads their residuals, before it stores the first.
class EightResults {
 public:
  EightResults() = default;

  __device__ EightResults(const Epilogue& epilogue, int row, int column) : row_(row), column_(column) {
    const auto* vectors = reinterpret_cast<const uint4*>(epilogue.residual.at(row, column));
    const bool adds = epilogue.residual.data && row < epilogue.rows;
    residual_[0] = adds && column < epilogue.columns ? vectors[0] : uint4{};
    residual_[1] = adds && column + 4 < epilogue.columns && epilogue.dtype == DType::Float32 ? vectors[1] : uint4{};
  }

  __device__ void store(const Epilogue& epilogue, const FloatView<2>& out, float4 low, float4 high) const {
    if (row_ >= epilogue.rows) return;
    const DType dtype = epilogue.dtype;
    if (epilogue.residual.data) {
      const bool isWide = dtype == DType::Float32;
      const uint4 first = residual_[0];
      low = added(low, isWide ? __builtin_bit_cast(float4, first) : unpackFour(dtype, {first.x, first.y}));
      high = added(high, isWide ? __builtin_bit_cast(float4, residual_[1]) : unpackFour(dtype, {first.z, first.w}));
    }
    if (column_ + 8 > epilogue.columns) {
#pragma unroll 1
      for (int column = column_; column < epilogue.columns; ++column) {
        out.store(low.x, row_, column);
        low = {low.y, low.z, low.w, high.x}, high = {high.y, high.z, high.w};  // Registers take no index.
      }
    } else if (dtype == DType::Float32) {
      reinterpret_cast<float4*>(out.at(row_, column_))[0] = low;
      reinterpret_cast<float4*>(out.at(row_, column_))[1] = high;
    } else {
      *reinterpret_cast<uint4*>(out.at(row_, column_)) = {packPair(dtype, low.x, low.y), packPair(dtype, low.z, low.w),
                                                          packPair(dtype, high.x, high.y),
                                                          packPair(dtype, high.z, high.w)};
    }
  }

 private:
  int row_, column_;
  uint4 residual_[2];
};

}  // namespace warpfuse
