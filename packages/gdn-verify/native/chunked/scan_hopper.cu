// The scan's products on wgmma, for up to 128 keys.
#include <warpfuse/ptx/wgmma.cuh>

#include "scan.cuh"

namespace warpfuse::chunked {
namespace {

template <class T>
struct HopperProducts {
  using Element = T;
  static constexpr bool kIsAsync = true;
  static constexpr int kKeys = 128, kStages = 3;
  using Stage = chunked::Stage<kKeys, Panel[kTriangles]>;

  Stage& stage;
  const Record& record;
  const int keyCount;

  // The squares above the diagonal are zero, and no fetch touches them.
  static __device__ void prepare(Stage* stages) {
    for (int stage = 0; stage < kStages; ++stage) {
      for (int i = threadIdx.x; i < sizeof(Stage::triangles) / 16; i += kScanThreads)
        reinterpret_cast<uint4*>(stages[stage].triangles)[i] = {};
    }
    publish();
    __syncthreads();
  }

  // A warp takes a triangle, and a lane one row of one matrix of each square.
  static __device__ void fetch(Stage& stage, const Record& record) {
    const int name = threadIdx.x / 32 % 4, lane = threadIdx.x % 32;
    if (name >= kTriangles) return;
#pragma unroll
    for (int row = 0; row < kSide; ++row) {
#pragma unroll
      for (int column = 0; column <= row; ++column) {
        ptx::copyAsync(stage.triangles[name].downward(row, column),
                       &record.triangles[name][squareAt(row, column)][lane / 8][lane % 8 * 4], 16);
      }
    }
  }

  static __device__ void publish() { ptx::fenceForAsyncReads(); }

  // sums = left * right^T, plus the sums if `adds`.
  template <int Pairs>
  static __device__ void multiply(TokenSums& sums, const uint32_t (&left)[Pairs], const Panel* right, bool adds) {
    const ptx::SharedMatrix first(right);
#pragma unroll
    for (int step = 0; step < Pairs / 4; ++step)
      ptx::multiplyAsync<T>(sums, &left[4 * step], first + (step / 4 * sizeof(Panel) + step % 4 * 32),
                            adds || step > 0);
  }

  __device__ void read(TokenSums& recalled, TokenSums& outputs, const float (&state)[kKeys / 2]) const {
    uint32_t rounded[kKeys / 4];
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i) rounded[i] = packPair<T>(state[2 * i], state[2 * i + 1]);
    ptx::pin(rounded);
    ptx::beginProducts();
    multiply(recalled, rounded, stage.keys, false);
    ptx::commitProducts();
    multiply(outputs, rounded, stage.queries, false);
    ptx::commitProducts();
  }

  __device__ void update(TokenSums& updates, TokenPairs& residuals) const {
    ptx::pin(residuals);
    ptx::beginProducts();
    multiply(updates, residuals, &stage.triangles[kUpdatingHigh], false);
    multiply(updates, residuals, &stage.triangles[kUpdatingLow], true);
    ptx::commitProducts();
  }

  __device__ void mix(TokenSums& outputs, const TokenPairs& residuals) const {
    ptx::pin(outputs);
    ptx::beginProducts();
    multiply(outputs, residuals, &stage.triangles[kMixing], true);
    ptx::commitProducts();
  }

  __device__ void write(float (&state)[kKeys / 2], TokenPairs& high, TokenPairs& low) const {
    const ptx::SharedMatrix keys(stage.keys, sizeof(Panel));
    ptx::pin(state), ptx::pin(high), ptx::pin(low);
    ptx::beginProducts();
#pragma unroll
    for (int step = 0; step < kSide; ++step) {
      ptx::multiplyAsync<T, true>(state, &high[4 * step], keys + step * 16 * 128, true);
      ptx::multiplyAsync<T, true>(state, &low[4 * step], keys + step * 16 * 128, true);
    }
    ptx::commitProducts();
  }

  template <int Pending, int Count>
  static __device__ void finish(float (&sums)[Count]) {
    ptx::waitForProducts<Pending>();
    ptx::pin(sums);
  }
};

WARPFUSE_KERNELS() {
  addScan<HopperProducts<bfloat16>>("hopper.bfloat16.128");
  addScan<HopperProducts<float16>>("hopper.float16.128");
}

}  // namespace
}  // namespace warpfuse::chunked
