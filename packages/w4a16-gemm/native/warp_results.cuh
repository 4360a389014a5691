// The epilogue of a warp whose sums are transposed: their rows are weight rows, and their columns are tokens. They pass
// through a box of shared memory, some tokens at a time, and leave by rows of the result.
#pragma once
#include <warpfuse/gemm/store_eights.cuh>

namespace warpfuse::w4 {

// The warp has two products of 16 rows side by side. The upper 8 rows of each are of the tile's first half.
template <class Format, int BoxBytes>
class WarpResults {
 public:
  static constexpr int kProducts = 2;
  static constexpr int kHalf = 8 * kProducts;

  // Starts to fetch what `store` needs.
  __device__ void prepare(const Epilogue& epilogue, int firstColumn) {
    firstColumn_ = firstColumn;
#pragma unroll
    for (int i = 0; i < 2 * kProducts; ++i) {
      const int column = firstColumn + epilogue.halfStart(i % 2, kHalf) + i / 2 * 8 + lane() / 4;
      factors_[i / 2][i % 2] = epilogue.columnFactors(i % 2, column);
    }
  }

  // `sums` is [tokens / 8, products, 4], and is used up.
  template <int Count>
  __device__ void store(const Epilogue& epilogue, const FloatView<2>& out, float (&sums)[Count], int firstToken,
                        float* box) const {
    const int endToken = min(firstToken + Count / kBoxSums * kBoxTokens, epilogue.rows);
#pragma unroll 1
    for (int token = firstToken; token < endToken; token += kBoxTokens) {
      __syncwarp();
      place(epilogue, sums, box);
      __syncwarp();
      EightResults batch[kBoxSums / 8];
#pragma unroll
      for (int i = 0; i < kBoxSums / 8; ++i) {
        const int row = (32 * i + lane()) / (2 * kProducts), column = 8 * (lane() % (2 * kProducts));
        const auto* eight = reinterpret_cast<const float4*>(at(box, row, column));
        const bool isSpent = column >= epilogue.tileColumns(kHalf);  // Up's half, after SwiGLU.
        batch[i] = {token + row, isSpent ? epilogue.columns : firstColumn_ + column, eight[0], eight[1]};
      }
      storeEights(epilogue, out, batch);
#pragma unroll
      for (int i = kBoxSums; i < Count; ++i) sums[i - kBoxSums] = sums[i];  // Registers take no index.
    }
  }

 private:
  static constexpr int kBoxSums = BoxBytes / sizeof(float) / 32;
  static constexpr int kBoxTokens = BoxBytes / sizeof(float) / (2 * kHalf);

  static __device__ int lane() { return threadIdx.x % 32; }

  // The swizzle gives each lane of a quad its own eight banks.
  static __device__ float* at(float* box, int token, int column) {
    return box + ((2 * kHalf * token + column) ^ (token & 6) * 4);
  }

  __device__ void place(const Epilogue& epilogue, const float* sums, float* box) const {
    float y[kBoxSums];
#pragma unroll
    for (int i = 0; i < kBoxSums; ++i)
      y[i] = dequantize(sums[i], Format::kSumScale, factors_[i / 4 % kProducts][i / 2 % 2]);
    if (epilogue.isSwiglu()) {
#pragma unroll
      for (int i = 0; i < kBoxSums; i += 4) y[i] = swiglu(y[i], y[i + 2]), y[i + 1] = swiglu(y[i + 1], y[i + 3]);
    } else if (epilogue.activation == Activation::Gelu) {
#pragma unroll
      for (float& it : y) it = gelu(it);
    }
#pragma unroll
    for (int i = 0; i < kBoxSums; ++i) {
      float* inFirstEight = at(box, lane() % 4 * 2 + i % 2, i / 2 % 2 * kHalf + i / 4 % kProducts * 8 + lane() / 4);
      inFirstEight[i / 4 / kProducts * 8 * 2 * kHalf] = y[i];
    }
  }

  int firstColumn_;
  float2 factors_[kProducts][2];
};

}  // namespace warpfuse::w4
