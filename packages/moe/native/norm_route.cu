// The residual addition, the RMS norm, the router's product and the choice of experts, in one launch for few tokens.
// A block takes 16 of the router's rows and eight tokens, which it norms for itself. The last to end chooses.
#include <warpfuse/ptx/cache.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/mma.cuh>

#include "choosing.cuh"

namespace warpfuse::moe {
namespace {

// As in moeNormRoute.ts.
constexpr int kMostWarps = 16;
constexpr int kSliceColumns = 128;

struct Params {
  View<const bfloat16, 2> x, residual, router;
  const bfloat16* norm;
  View<bfloat16, 2> data, sum;
  View<float, 2> logits;
  int32_t* arrivals;  // For each eight tokens; zero at the start and the end.
  Choosing choosing;
  int32_t tokens, rows, columns;
  float eps, weightOffset;
  WARPFUSE_FIELDS(x, residual, router, norm, data, sum, logits, arrivals, choosing, tokens, rows, columns, eps,
                  weightOffset)

  // Tokens and rows past the end repeat the last; their results are not stored.
  __device__ int ownToken() const { return min(int(8 * blockIdx.y + threadIdx.x % 32 / 4), tokens - 1); }
  __device__ const bfloat16* routerRow(int row) const { return router.at(min(int(16 * blockIdx.x + row), rows - 1)); }
};

// A warp's 128 columns, in four chunks. Lane l has the eight number l % 4 of each, for token and router row l / 4.
class Slice {
 public:
  __device__ Slice(const Params& p, int first) : p_(p), column_(first + threadIdx.x % 4 * 8) {
    load(x_, p.x.at(p.ownToken()));
    if (p.residual.data) load(residual_, p.residual.at(p.ownToken()));
  }

  __device__ void loadWeights() {
    load(norm_, p_.norm);
    for (int half = 0; half < 2; ++half) load(router_[half], p_.routerRow(8 * half + threadIdx.x % 32 / 4));
  }

  // Adds the residual, and gives the sum of this lane's squares.
  __device__ float add() {
    float squares = 0;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      uint32_t& pair = x_[i / 4][i % 4];
      const float2 own = unpackPair<bfloat16>(pair);
      const float2 added = unpackPair<bfloat16>(residual_[i / 4][i % 4]);
      pair = packPair<bfloat16>(own.x + added.x, own.y + added.y);
      const float2 sum = unpackPair<bfloat16>(pair);
      squares = fmaf(sum.y, sum.y, fmaf(sum.x, sum.x, squares));
    }
    return squares;
  }

  __device__ void normAndMultiply(float (&logits)[4], float inverseRms) const {
    const bool stores = blockIdx.x == 0 && 8 * blockIdx.y + threadIdx.x % 32 / 4 < p_.tokens;
#pragma unroll
    for (int chunk = 0; chunk < 4; ++chunk) {
      Words normed;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float2 x = unpackPair<bfloat16>(x_[chunk][i]);
        const float2 gain = unpackPair<bfloat16>(norm_[chunk][i]);
        normed[i] = packPair<bfloat16>(x.x * inverseRms * (p_.weightOffset + gain.x),
                                       x.y * inverseRms * (p_.weightOffset + gain.y));
      }
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
        const Words& upper = router_[0][chunk];
        const Words& lower = router_[1][chunk];
        const uint32_t weights[] = {upper[i], lower[i], upper[i + 1], lower[i + 1]};
        ptx::multiply<bfloat16>(logits, weights, normed[i], normed[i + 1]);
      }
      if (!stores || !has(chunk)) continue;
      reinterpret_cast<Words*>(p_.data.at(p_.ownToken()) + column_)[4 * chunk] = normed;
      if (p_.sum.data) reinterpret_cast<Words*>(p_.sum.at(p_.ownToken()) + column_)[4 * chunk] = x_[chunk];
    }
  }

 private:
  __device__ bool has(int chunk) const { return 32 * chunk < p_.columns - column_; }

  __device__ void load(Words (&chunks)[4], const bfloat16* row) const {
    const auto* from = reinterpret_cast<const Words*>(row + column_);
#pragma unroll
    for (int chunk = 0; chunk < 4; ++chunk) {
      if (has(chunk)) chunks[chunk] = from[4 * chunk];
    }
  }

  const Params& p_;
  const int column_;
  Words x_[4] = {}, residual_[4] = {}, norm_[4] = {}, router_[2][4] = {};
};

// The sum over the block's warps, in their order.
template <int Count>
__device__ float totalOf(const float (&ofWarps)[kMostWarps][Count], int i) {
  float total = 0;
#pragma unroll
  for (int warp = 0; warp < kMostWarps; ++warp) total += warp < blockDim.x / 32 ? ofWarps[warp][i] : 0.0f;
  return total;
}

// A warp holds its first slice through the norm's reduction, and reads any later one twice.
__device__ void writeLogits(const Params& p) {
  __shared__ float squaresOfWarps[kMostWarps][8], logitsOfWarps[kMostWarps][128];
  const int warp = warpIndex();
  const int lane = threadIdx.x % 32;
  const int stride = blockDim.x / 32 * kSliceColumns;
  Slice first(p, warp * kSliceColumns);
  first.loadWeights();
  float squares = first.add();
#pragma unroll 1
  for (int at = warp * kSliceColumns + stride; at < p.columns; at += stride) squares += Slice(p, at).add();
  squares = warpSum<4>(squares);
  if (lane % 4 == 0) squaresOfWarps[warp][lane / 4] = squares;
  __syncthreads();

  const float inverseRms = rsqrtf(__fdividef(totalOf(squaresOfWarps, lane / 4), p.columns) + p.eps);
  float logits[4] = {};
  first.normAndMultiply(logits, inverseRms);
#pragma unroll 1
  for (int at = warp * kSliceColumns + stride; at < p.columns; at += stride) {
    Slice later(p, at);
    later.loadWeights();
    later.add();
    later.normAndMultiply(logits, inverseRms);
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) logitsOfWarps[warp][32 * i + lane] = logits[i];
  __syncthreads();

  const int token = 8 * blockIdx.y + lane % 4 * 2 + warp % 2;
  const int row = 16 * blockIdx.x + warp / 2 * 8 + lane / 4;
  if (warp < 4 && token < p.tokens && row < p.rows) p.logits.at(token)[row] = totalOf(logitsOfWarps, threadIdx.x);
}

// A block has at least eight warps.
template <int Experts>
__global__ void __launch_bounds__(32 * kMostWarps, 1) normRoute(const __grid_constant__ Params p) {
  if (threadIdx.x <= 16) ptx::prefetchToL2(threadIdx.x < 16 ? p.routerRow(threadIdx.x) : p.norm, 2 * p.columns);
  ptx::enterGrid();
  writeLogits(p);
  __syncthreads();

  int32_t* const arrived = p.arrivals + blockIdx.y;
  const bool isLast = threadIdx.x == 0 &&
                      __nv_atomic_fetch_add(arrived, 1, __NV_ATOMIC_ACQ_REL, __NV_THREAD_SCOPE_DEVICE) == gridDim.x - 1;
  if (isLast) *arrived = 0;
  const int warp = warpIndex();
  const int token = 8 * blockIdx.y + warp;
  if (!__syncthreads_or(isLast) || warp >= 8 || token >= p.tokens) return;
  auto logitAt = [logits = p.logits.at(token)](int row) { return __ldcg(logits + row); };
  p.choosing.choose<Experts>(token, logitAt, logitAt(p.rows - 1));
}

WARPFUSE_KERNELS() {
  addKernel("norm-route.256", normRoute<256>, {32 * kMostWarps});
  addKernel("norm-route.1024", normRoute<kMostExperts>, {32 * kMostWarps});
}

}  // namespace
}  // namespace warpfuse::moe
