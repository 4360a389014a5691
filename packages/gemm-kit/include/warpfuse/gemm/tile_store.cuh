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
  __device__ void prefetch(int2 origin) const {
    const int row = origin.y + lane(), item = epilogue_.dtype == DType::Float32 ? 4 : 2;
    const int bytes = min(Columns, epilogue_.columns - origin.x) * item / 16 * 16;
    if (epilogue_.residual.data && lane() < 16 && row < epilogue_.rows && bytes > 0)
      ptx::prefetchToL2(epilogue_.residual.at(row, origin.x), bytes);
  }

  template <class Sum>
  __device__ void store(const Sum (&sums)[Columns / 2], int2 origin, float2 rowScales) {
    Residual residual;
    const bool addsHalves = epilogue_.residual.data && epilogue_.dtype != DType::Float32;
    if (addsHalves) loadResidual(residual, origin);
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
      if (epilogue_.dtype == DType::Float32) {
        storeFloats(y, corner);
        continue;
      }
      uint8_t* box = freeBox();
      if (addsHalves) {
        placeResidual(residual, box);
        if (first + 64 < Columns) loadResidual(residual, {corner.x + 64, corner.y});
      }
      epilogue_.dtype == DType::Bfloat16 ? placeHalves<bfloat16>(y, box, addsHalves)
                                         : placeHalves<float16>(y, box, addsHalves);
      send(box, corner);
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
  using Residual = uint4[4];

  static __device__ int lane() { return threadIdx.x % 32; }

  template <class Sum>
  __device__ float4 dequantized(const Sum (&sums)[Columns / 2], int group, float2 rowScales) const {
    const float4 two = reinterpret_cast<const float4*>(factors_)[4 * group + lane() % 4];
    const float2 left{two.x, two.y}, right{two.z, two.w};
    return {dequantize(sums[4 * group], rowScales.x, left), dequantize(sums[4 * group + 1], rowScales.x, right),
            dequantize(sums[4 * group + 2], rowScales.y, left), dequantize(sums[4 * group + 3], rowScales.y, right)};
  }

  // In whole lines, and a chunk ahead. Loads in the accumulator's layout would each touch eight lines for 16 bytes.
  __device__ void loadResidual(Residual& residual, int2 corner) const {
    const int column = corner.x + lane() % 8 * 8;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint16_t* address = epilogue_.residual.at(min(corner.y + 4 * i + lane() / 8, epilogue_.rows - 1), column);
      residual[i] = column < epilogue_.columns ? *reinterpret_cast<const uint4*>(address) : uint4{};
    }
  }

  static __device__ void placeResidual(const Residual& residual, uint8_t* box) {
#pragma unroll
    for (int i = 0; i < 4; ++i) *reinterpret_cast<uint4*>(box + swizzled(4 * i + lane() / 8, lane() % 8)) = residual[i];
    __syncwarp();
  }

  // If `adds`, the box holds the residual.
  template <class Out>
  static __device__ void placeHalves(Chunk& y, uint8_t* box, bool adds) {
    auto rowOf = [&](int i) { return box + swizzled(lane() % 16, i + lane() / 16); };
    if (adds) {
#pragma unroll
      for (int i = 0; i < 8; i += 2) {
        uint32_t pairs[4];
        ptx::loadMatrices(pairs, rowOf(i));
        for (int j = 0; j < 2; ++j) {
          const float2 upper = unpackPair<Out>(pairs[2 * j]), lower = unpackPair<Out>(pairs[2 * j + 1]);
          y[i + j] = added(y[i + j], {upper.x, upper.y, lower.x, lower.y});
        }
      }
    }
#pragma unroll
    for (int i = 0; i < 8; i += 2) {
      const uint32_t pairs[] = {packPair<Out>(y[i].x, y[i].y), packPair<Out>(y[i].z, y[i].w),
                                packPair<Out>(y[i + 1].x, y[i + 1].y), packPair<Out>(y[i + 1].z, y[i + 1].w)};
      ptx::storeMatrices(rowOf(i), pairs);
    }
  }

  // The residual's rows are whole vectors, so a pair never crosses a row's end.
  __device__ void addFloatResidual(Chunk& y, int2 corner) const {
    const int row = corner.y + lane() / 4, last = epilogue_.rows - 1, column = corner.x + 2 * (lane() % 4);
    const auto* upper = reinterpret_cast<const float2*>(epilogue_.residual.at(min(row, last), column));
    const auto* lower = reinterpret_cast<const float2*>(epilogue_.residual.at(min(row + 8, last), column));
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (column + 8 * i < epilogue_.columns)
        y[i] = added(y[i], {upper[4 * i].x, upper[4 * i].y, lower[4 * i].x, lower[4 * i].y});
    }
  }

  __device__ void storeFloats(Chunk& y, int2 corner) {
    if (epilogue_.residual.data) addFloatResidual(y, corner);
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
