// One warp's epilogue: its 16 rows of a tile go from sums to results, 64 columns at a time, and out through TMA. No
// warp waits for another, and the stores overlap the next tile.
#pragma once
#include <warpfuse/e4m3.cuh>
#include <warpfuse/gemm/epilogue.cuh>
#include <warpfuse/ptx/cache.cuh>
#include <warpfuse/ptx/tma.cuh>
#include <warpfuse/warp.cuh>

namespace warpfuse {

constexpr int kBoxBytes = 16 * 128;  // One store: a warp's rows, 128 bytes wide.

// `Rows` is as in tiles.cuh.
template <int Columns, int Boxes, class Rows>
class TileStore {
 public:
  // `factors` has the scale and the bias of each of the tile's weight rows.
  __device__ TileStore(const Epilogue& epilogue, const Rows& rows, const CUtensorMap& out, const float2* factors,
                       uint8_t* boxes)
      : epilogue_(epilogue), rows_(rows), out_(out), factors_(factors), boxes_(boxes) {}

  // `origin` is the first result column, and the warp's first row.
  __device__ void prefetchResidual(int2 origin) const {
    const int row = origin.y + lane(), item = epilogue_.dtype == DType::Float32 ? 4 : 2;
    const int bytes = min(Columns, epilogue_.columns - origin.x) * item / 16 * 16;
    if (epilogue_.residual.data && lane() < 16 && row < epilogue_.rows && bytes > 0)
      ptx::prefetchToL2(epilogue_.residual.at(row, origin.x), bytes);
  }

  template <class Sum>
  __device__ void store(const Sum (&sums)[Columns / 2], int2 origin, float2 rowScales) {
#pragma unroll
    for (int first = 0; first < Columns; first += 64) {
      // The narrowest tile has too few SwiGLU results to fill a box, and is never planned for them.
      const bool isGate = first + 64 <= Columns / 2;
      if (epilogue_.isSwiglu() && !isGate) return;
      Chunk y;
#pragma unroll
      for (int i = 0; i < 8; ++i) y[i] = dequantized(sums, first / 8 + i, rowScales);
      if (isGate && epilogue_.isSwiglu()) {
#pragma unroll
        for (int i = 0; i < 8; ++i)
          y[i] = swiglu(y[i], dequantized(sums, (first + Columns / 2) % Columns / 8 + i, rowScales));
      }
      const int2 corner{origin.x + first, origin.y};
      if (std::is_same_v<Sum, float> && epilogue_.activation == Activation::Gelu) {
#pragma unroll
        for (float4& it : y) it = gelu(it);
      }
      if (epilogue_.residual.data) addResidual(y, corner);
      switch (epilogue_.dtype) {
        case DType::Bfloat16: storeHalves<bfloat16>(y, corner); break;
        case DType::Float16: storeHalves<float16>(y, corner); break;
        default: storeFloats(y, corner);
      }
    }
  }

  // SwiGLU as FP8. The tile's 128 results in a row are the run that shares a scale, and four lanes hold them.
  __device__ void storeCodes(const float (&sums)[Columns / 2], int2 origin, const View<float, 2>& scales) {
    static_assert(Columns == 256);
    float4 y[16];
    uint32_t upperMost = 0, lowerMost = 0;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      y[i] = swiglu(dequantized(sums, i, {1, 1}), dequantized(sums, 16 + i, {1, 1}));
      upperMost = max(upperMost, max(magnitudeBits(y[i].x), magnitudeBits(y[i].y)));
      lowerMost = max(lowerMost, max(magnitudeBits(y[i].z), magnitudeBits(y[i].w)));
    }
    const Fp8Scale upper(warpMax<4>(upperMost)), lower(warpMax<4>(lowerMost));
    uint8_t* box = freeBox();
#pragma unroll
    for (int i = 0; i < 16; i += 2) {
      auto put = [&](int row, uint32_t codes) {
        auto* pairs = reinterpret_cast<uint16_t*>(box + swizzled(row, i / 2)) + lane() % 4;
        pairs[0] = codes, pairs[4] = codes >> 16;
      };
      put(lane() / 4, upper.pack({y[i].x, y[i].y, y[i + 1].x, y[i + 1].y}));
      put(lane() / 4 + 8, lower.pack({y[i].z, y[i].w, y[i + 1].z, y[i + 1].w}));
    }
    send(box, origin);
    const int row = origin.y + lane() / 4 + lane() % 4 * 8;
    if (lane() % 4 < 2 && row < epilogue_.rows) *scales.at(row, origin.x / 128) = (lane() % 2 ? lower : upper).stored();
  }

 private:
  // Of each 8 columns, the lane has two values of the upper row, then two of the lower.
  using Chunk = float4[8];

  static __device__ int lane() { return threadIdx.x % 32; }

  template <class Sum>
  __device__ float4 dequantized(const Sum (&sums)[Columns / 2], int group, float2 rowScales) const {
    const float4 two = reinterpret_cast<const float4*>(factors_)[4 * group + lane() % 4];
    const float2 left{two.x, two.y}, right{two.z, two.w};
    return {dequantize(sums[4 * group], rowScales.x, left), dequantize(sums[4 * group + 1], rowScales.x, right),
            dequantize(sums[4 * group + 2], rowScales.y, left), dequantize(sums[4 * group + 3], rowScales.y, right)};
  }

  // Its rows are whole vectors, so a pair never crosses a row's end.
  __device__ void addResidual(Chunk& y, int2 corner) const {
    const int row = corner.y + lane() / 4, last = epilogue_.rows - 1, column = corner.x + 2 * (lane() % 4);
    const uint16_t* upper = epilogue_.residual.at(min(row, last), column);
    const uint16_t* lower = epilogue_.residual.at(min(row + 8, last), column);
    auto load = [&]<class Pair>(const uint16_t* pairs, int i, Pair none) {
      return column + 8 * i < epilogue_.columns ? reinterpret_cast<const Pair*>(pairs)[4 * i] : none;
    };
    if (epilogue_.dtype == DType::Float32) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float2 first = load(upper, i, float2{}), second = load(lower, i, float2{});
        y[i] = added(y[i], {first.x, first.y, second.x, second.y});
      }
    } else {
#pragma unroll
      for (int i = 0; i < 8; ++i)
        y[i] = added(y[i], unpackFour(epilogue_.dtype, {load(upper, i, 0u), load(lower, i, 0u)}));
    }
  }

  template <class Out>
  __device__ void storeHalves(const Chunk& y, int2 corner) {
    uint32_t pairs[16];
#pragma unroll
    for (int i = 0; i < 8; ++i)
      pairs[2 * i] = packPair<Out>(y[i].x, y[i].y), pairs[2 * i + 1] = packPair<Out>(y[i].z, y[i].w);
    uint8_t* box = freeBox();
#pragma unroll
    for (int i = 0; i < 8; i += 2) ptx::storeMatrices(box + swizzled(lane() % 16, i + lane() / 16), pairs + 2 * i);
    send(box, corner);
  }

  __device__ void storeFloats(const Chunk& y, int2 corner) {
#pragma unroll
    for (int first = 0; first < 8; first += 4) {
      uint8_t* box = freeBox();
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        uint8_t* upper = box + swizzled(lane() / 4, 2 * i + lane() % 4 / 2) + 8 * (lane() % 2);
        *reinterpret_cast<float2*>(upper) = {y[first + i].x, y[first + i].y};
        *reinterpret_cast<float2*>(upper + 8 * 128) = {y[first + i].z, y[first + i].w};
      }
      send(box, {corner.x + 8 * first, corner.y});
    }
  }

  __device__ uint8_t* freeBox() {
    if (lane() == 0) ptx::waitForStoresToRead<Boxes - 1>();
    __syncwarp();
    return boxes_ + stores_++ % Boxes * kBoxBytes;
  }

  __device__ void send(const uint8_t* box, int2 corner) const {
    ptx::fenceForAsyncReads();
    __syncwarp();
    if (lane() == 0) rows_.store(out_, corner, box);
  }

  const Epilogue& epilogue_;
  const Rows& rows_;
  const CUtensorMap& out_;
  const float2* factors_;
  uint8_t* boxes_;
  uint32_t stores_ = 0;
};

}  // namespace warpfuse
