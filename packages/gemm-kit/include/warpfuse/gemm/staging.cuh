// A warp's 16 rows of results on their way out: TMA boxes that lie side by side in shared memory.
#pragma once
#include <warpfuse/gemm/tile_params.cuh>
#include <warpfuse/ptx/wgmma.cuh>

namespace warpfuse::tiles {

// A box's rows have `BoxBytes`, which is also the width of its swizzle.
template <class Config, int BoxBytes>
class Staging {
 public:
  using Params = tiles::Params<typename Config::Scheduler>;

  // Where a lane starts. All its other places are a constant or one instruction away.
  struct Start {
    uint32_t offset[1];
  };

  __device__ Staging(const Params& p, const typename Config::Rows& rows, uint8_t* boxes)
      : p_(p), rows_(rows), boxes_(boxes) {}

  // Pinning keeps the addresses from being computed before the main loop, in registers that it needs.
  static __device__ Start startAt(uint32_t row, uint32_t byte) {
    Start start{{row * BoxBytes + (byte ^ 16 * (row * kPieces / 8 % kPieces))}};
    ptx::pin(start.offset);
    return start;
  }

  // `bytes` further along the row, through all boxes. It is a multiple of a power of two above the start's `byte`.
  __device__ uint8_t* at(Start start, int bytes) const {
    return boxes_ + bytes / BoxBytes * 16 * BoxBytes + (start.offset[0] ^ bytes % BoxBytes);
  }

  __device__ void waitUntilFree() const {
    ptx::waitForStoresToRead<0>();
    __syncwarp();
  }

  // The first `Columns` of results of `ItemBytes` each.
  template <int Columns, int ItemBytes>
  __device__ void send(int2 corner) const {
    ptx::fenceForAsyncReads();
    __syncwarp();
    if (ptx::electOne()) {
#pragma unroll
      for (int first = 0; first < Columns; first += BoxBytes / ItemBytes)
        rows_.store(p_.out, {corner.x + first, corner.y}, boxes_ + 16 * ItemBytes * first);
    }
    __syncwarp();
  }

 private:
  static constexpr uint32_t kPieces = BoxBytes / 16;

  const Params& p_;
  const typename Config::Rows& rows_;
  uint8_t* const boxes_;
};

}  // namespace warpfuse::tiles
