// Results on their way out of programs that store without TMA. The rows of `out` are dense, and aligned to 16 bytes.
#pragma once
#include <warpfuse/gemm/epilogue.cuh>

namespace warpfuse {

// Eight neighbouring results of a row, before the residual. Those outside the result are left out.
struct EightResults {
  int row, column;
  float4 low, high;
};

// They go in batches: each branch is then taken once, and all residuals are loaded before the first store, which may
// replace one.
template <class Out, int Count>
__device__ void storeEightsAs(const Epilogue& epilogue, const FloatView<2>& out, EightResults (&batch)[Count]) {
  auto at = [](const FloatView<2>& in, const EightResults& it) {
    return reinterpret_cast<uint4*>(reinterpret_cast<Out*>(in.data) + it.row * in.strides[0] + it.column);
  };
  auto has = [&](const EightResults& it, int i) { return it.row < epilogue.rows && it.column + i < epilogue.columns; };
  if (epilogue.residual.data) {
#pragma unroll
    for (EightResults& it : batch) {
      const uint4 first = has(it, 0) ? at(epilogue.residual, it)[0] : uint4{};
      if constexpr (sizeof(Out) == 4) {
        const uint4 second = has(it, 4) ? at(epilogue.residual, it)[1] : uint4{};
        it.low = added(it.low, __builtin_bit_cast(float4, first));
        it.high = added(it.high, __builtin_bit_cast(float4, second));
      } else {
        constexpr DType kDType = std::is_same_v<Out, bfloat16> ? DType::Bfloat16 : DType::Float16;
        it.low = added(it.low, unpackFour(kDType, {first.x, first.y}));
        it.high = added(it.high, unpackFour(kDType, {first.z, first.w}));
      }
    }
  }
#pragma unroll
  for (const EightResults& it : batch) {
    const auto [row, column, low, high] = it;
    if constexpr (sizeof(Out) == 4) {
      if (has(it, 7)) at(out, it)[0] = __builtin_bit_cast(uint4, low), at(out, it)[1] = __builtin_bit_cast(uint4, high);
    } else {
      const uint4 pairs{packPair<Out>(low.x, low.y), packPair<Out>(low.z, low.w), packPair<Out>(high.x, high.y),
                        packPair<Out>(high.z, high.w)};
      if (has(it, 7)) *at(out, it) = pairs;
    }
  }
}

template <int Count>
__device__ void storeEights(const Epilogue& epilogue, const FloatView<2>& out, EightResults (&batch)[Count]) {
  if (epilogue.dtype == DType::Bfloat16) {
    storeEightsAs<bfloat16>(epilogue, out, batch);
  } else if (epilogue.dtype == DType::Float16) {
    storeEightsAs<float16>(epilogue, out, batch);
  } else {
    storeEightsAs<float>(epilogue, out, batch);
  }
  if (epilogue.columns % 8 == 0) return;
#pragma unroll
  for (auto [row, column, low, high] : batch) {
    if (row >= epilogue.rows || column + 8 <= epilogue.columns) continue;
#pragma unroll 1
    for (; column < epilogue.columns; ++column) {
      out.store(low.x, row, column);
      low = {low.y, low.z, low.w, high.x}, high = {high.y, high.z, high.w};  // Registers take no index.
    }
  }
}

}  // namespace warpfuse
