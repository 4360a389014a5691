// An epilogue that gives SwiGLU as FP8. A tile's 128 results in a row are the run that shares a scale, and four lanes
// hold them.
#pragma once
#include <warpfuse/e4m3.cuh>
#include <warpfuse/gemm/tile_store.cuh>
#include <warpfuse/warp.cuh>

namespace warpfuse::tiles {

template <class Config>
class CodeStore {
  static_assert(Config::Tile::kColumns == 256);

 public:
  static constexpr int kStagingBytes = 16 * 128;

  __device__ CodeStore(const Params<typename Config::Scheduler>& p, const typename Config::Rows& rows,
                       const float2* factors, uint8_t* staging)
      : p_(p), factors_(factors), staging_(p, rows, staging) {}

  __device__ void prefetch(int2) const {}

  __device__ void store(const float (&sums)[128], int2 origin) const {
    const int lane = threadIdx.x % 32;
    staging_.waitUntilFree();
    float4 y[16];
    uint32_t upperMost = 0;
    uint32_t lowerMost = 0;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      y[i] = swiglu(scaledGroup<false>(sums, i, {}, factors_), scaledGroup<false>(sums, 16 + i, {}, factors_));
      upperMost = max(upperMost, max(magnitudeBits(y[i].x), magnitudeBits(y[i].y)));
      lowerMost = max(lowerMost, max(magnitudeBits(y[i].z), magnitudeBits(y[i].w)));
      if (i % 4 == 3) __syncwarp();  // Or all the factors would be loaded first, into more registers than there are.
    }
    const Fp8Scale upper(warpMax<4>(upperMost));
    const Fp8Scale lower(warpMax<4>(lowerMost));
    const auto start = staging_.startAt(lane / 4, lane % 4 * 2);
#pragma unroll
    for (int i = 0; i < 16; i += 2) {
      auto put = [&](int rowsDown, uint32_t codes) {
        auto* pairs = reinterpret_cast<uint16_t*>(staging_.at(start, 8 * i) + 128 * rowsDown);
        pairs[0] = codes, pairs[4] = codes >> 16;
      };
      put(0, codesOf(upper, {y[i].x, y[i].y, y[i + 1].x, y[i + 1].y}));
      put(8, codesOf(lower, {y[i].z, y[i].w, y[i + 1].z, y[i + 1].w}));
    }
    staging_.template send<128, 1>(origin);
    const int row = origin.y + lane / 4 + lane % 4 * 8;
    if (lane % 4 < 2 && row < p_.epilogue.rows)
      *p_.outScales.at(row, origin.x / 128) = lane % 2 ? lower.stored() : upper.stored();
  }

 private:
  // As `scale.pack`, with no condition on the conversion, which would keep registers busy through the main loop.
  static __device__ uint32_t codesOf(Fp8Scale scale, float4 values) {
    uint32_t mask[] = {scale.isUsable ? ~0u : 0};
    ptx::pin(mask);
    scale.isUsable = true;
    return scale.pack(values) & mask[0];
  }

  const Params<typename Config::Scheduler>& p_;
  const float2* const factors_;
  const Staging<Config, 128> staging_;
};

}  // namespace warpfuse::tiles
