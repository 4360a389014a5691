// An FP8 cache on its way to the tensor cores. Each warp copies some rows of a tile, as they are stored, to a place of
// its own in shared memory, and later widens them into the 16-bit tile. From there on the 16-bit kernels' steps apply.
#pragma once
#include <warpfuse/e4m3.cuh>
#include <warpfuse/ptx/barrier.cuh>

#include "rows.cuh"

namespace warpfuse {

// Where one head's rows lie, from some key on to the end of its page.
struct Fp8Source {
  const uint8_t* codes;
  const float* scales;
  int rows;  // Up to the sequence's end. None in a page outside the cache.

  __device__ Fp8Source ofLane(int lane) const {
    auto get = [&](auto* own) { return decltype(own)(__shfl_sync(~0u, uint64_t(own), lane)); };
    return {get(codes), get(scales), __shfl_sync(~0u, rows, lane)};
  }
};

struct Fp8Cache {
  View<const uint8_t, 4> codes;  // [pages, rows, heads, columns]
  View<const float, 3> scales;   // [pages, rows, heads]
  WARPFUSE_FIELDS(codes, scales)

  __device__ Fp8Source locate(const Batch& batch, const Work& work, int key) const {
    const int page = batch.pageOf(work, key), top = batch.rowInPage(key);
    return {codes.at(page, top, work.keyHead), scales.at(page, top, work.keyHead), page < 0 ? 0 : work.keys - key};
  }
};

struct Fp8Params {
  Fp8Cache k, v;
  Problem problem;
  WARPFUSE_FIELDS(k, v, problem)
};

// The whole warp must call each method.
template <int Rows, int HeadSize>
class alignas(16) Fp8Rows {
 public:
  // `from` starts at a multiple of `Rows`, so that they lie in one page. Those that it lacks become zeros with scale 0.
  // The caller commits the copies.
  __device__ void loadAsync(const Fp8Cache& cache, const Fp8Source& from) {
    constexpr int kRowPieces = HeadSize / 16, kRowsAtOnce = 32 / kRowPieces;
    static_assert(kRunKeys % Rows == 0 && Rows % kRowsAtOnce == 0);
    const int rows = from.rows, ownRow = lane() / kRowPieces;
    const uint8_t* source = from.codes + ownRow * cache.codes.strides[1] + 16 * (lane() % kRowPieces);
#pragma unroll
    for (int row = 0; row < Rows; row += kRowsAtOnce, source += kRowsAtOnce * cache.codes.strides[1]) {
      ptx::copyOrClearAsync(codes_ + row * HeadSize + 16 * lane(), source, row + ownRow < rows);
    }
    const float* scale = from.scales + lane() * cache.scales.strides[1];
    if (lane() < min(rows, Rows)) ptx::copyWordAsync(&scales_[lane()], scale);
    if (lane() >= rows && lane() < Rows) scales_[lane()] = 0;
  }

  // Into the rows from `top` on, once each lane has waited for its copies. Afterwards the next rows may be loaded.
  // The compiler moves no load above a store to shared memory, so loads run `Ahead` steps ahead by hand.
  template <class T, int Ahead = 4, int TileRows>
  __device__ void widen(Tile<TileRows, HeadSize>& tile, uint32_t top) const {
    constexpr int kRowPieces = HeadSize / 8, kRowsAtOnce = 32 / kRowPieces, kSteps = Rows / kRowsAtOnce;
    static_assert(Rows % 8 == 0);
    const uint32_t ownRow = lane() / kRowPieces, piece = lane() % kRowPieces;
    uint8_t* const first = tile.at(top) + piece / 8 * tile.kPanelBytes;
    ushort4 codes[kSteps];
    float scales[kSteps];
    __syncwarp();
#pragma unroll
    for (int step = -Ahead; step < kSteps; ++step) {
      if (const int next = step + Ahead; next < kSteps) {
        codes[next] = reinterpret_cast<const ushort4*>(codes_)[32 * next + lane()];
        scales[next] = scales_[kRowsAtOnce * next + ownRow];
      }
      if (step < 0) continue;
      auto pairOf = [&](uint16_t two) {
        const float2 values = __half22float2(widenE4m3Pair(two));
        return packPair<T>(values.x * scales[step], values.y * scales[step]);
      };
      const uint32_t row = kRowsAtOnce * step + ownRow;
      *reinterpret_cast<uint4*>(first + row / 8 * tile.kGroupBytes + swizzled(row % 8, piece % 8)) = {
          pairOf(codes[step].x), pairOf(codes[step].y), pairOf(codes[step].z), pairOf(codes[step].w)};
    }
    __syncwarp();
  }

 private:
  static __device__ int lane() { return threadIdx.x % 32; }

  uint8_t codes_[Rows * HeadSize];
  float scales_[Rows];
};

}  // namespace warpfuse
