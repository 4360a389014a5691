// INT4 codes with searched scales. quantizeW4.ts explains the search, and gives the same bits.
#include <warpfuse/any_view.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "chunk.cuh"

namespace warpfuse::w4 {
namespace {

constexpr int kThreads = 256, kFine = 256;

__constant__ const float kReaches[] = {7, 7.5, 7.75, 8, 8.25, 8.5, 9, 9.5};

struct QuantizeParams {
  FloatView<2> floats;
  View<uint8_t, 2> codes;
  View<bfloat16, 2> scales;
  int32_t rows, chunks, groups;
  int32_t lanes;  // That share a group: 1, 2 or 4.
  WARPFUSE_FIELDS(floats, codes, scales, rows, chunks, groups, lanes)
};

template <class T, class Join>
__device__ T overGroup(T value, int lanes, Join join) {
  for (int apart = 1; apart < lanes; apart *= 2) value = join(value, __shfl_xor_sync(~0u, value, apart));
  return value;
}

__device__ int fineSteps(float value, float inverse) { return __float2int_rd(__fmul_rn(value, inverse)); }
__device__ int nearestStep(int fine) { return max(min((fine + kFine / 2) >> 8, 7), -8); }

// The value of the largest size, or NaN if any is not finite.
__device__ float extremeOf(const float (&values)[kChunk], int lanes) {
  float most = 0, least = 0;
#pragma unroll
  for (float value : values) most = fmaxf(most, isfinite(value) ? value : INFINITY), least = fminf(least, value);
  most = overGroup(most, lanes, [](float x, float y) { return fmaxf(x, y); });
  least = overGroup(least, lanes, [](float x, float y) { return fminf(x, y); });
  return isinf(most) ? NAN : most > -least ? most : least;
}

__device__ float bestScale(const float (&values)[kChunk], float extreme, int lanes) {
  float best = 0;
  double leastError = INFINITY;
#pragma unroll 1
  for (float reach : kReaches) {
    const float scale = __bfloat162float(__float2bfloat16_rn(__fdiv_rn(-extreme, reach)));
    const float inverse = __fdiv_rn(kFine, scale);
    int squares = 0;
#pragma unroll
    for (float value : values) {
      const int fine = fineSteps(value, inverse), miss = fine - kFine * nearestStep(fine);
      squares += miss * miss;
    }
    const double error = double(overGroup(squares, lanes, [](int x, int y) { return x + y; })) * scale * scale;
    if (error < leastError) leastError = error, best = scale;
  }
  return best;
}

// A lane takes a chunk. One past the end holds zeros, which add no error.
__global__ void __launch_bounds__(kThreads) quantize(const __grid_constant__ QuantizeParams p) {
  ptx::enterGrid();
  const int64_t thread = int64_t(blockIdx.x) * kThreads + threadIdx.x;
  const int row = thread / (p.groups * p.lanes), chunk = thread % (p.groups * p.lanes);
  const bool isInside = row < p.rows && chunk < p.chunks;
  float values[kChunk];
#pragma unroll
  for (int i = 0; i < kChunk; i += 4) {
    const float4 four = isInside ? p.floats.loadFour(row, kChunk * chunk + i) : float4{};
    values[i] = four.x, values[i + 1] = four.y, values[i + 2] = four.z, values[i + 3] = four.w;
  }

  const float extreme = extremeOf(values, p.lanes);
  const bool isUsable = fabsf(extreme) >= 0x1p-100f;
#pragma unroll
  for (float& value : values) value = isUsable ? value : 0;
  const float scale = bestScale(values, isUsable ? extreme : 1, p.lanes), inverse = __fdiv_rn(kFine, scale);
  if (!isInside) return;

  Chunk words{};
#pragma unroll
  for (int i = 0; i < kChunk; ++i) {
    const uint32_t code = 8 + nearestStep(fineSteps(values[i], inverse));
    words[packedPlaceOf(i) / 8] |= code << packedPlaceOf(i) % 8 * 4;
  }
  reinterpret_cast<Chunk*>(p.codes.at(row))[chunk] = words;
  if (chunk % p.lanes == 0) *p.scales.at(row, chunk / p.lanes) = isUsable ? scale : isnan(extreme) ? NAN : 0.0f;
}

WARPFUSE_KERNELS() { addKernel("quantize", quantize, {kThreads}); }

}  // namespace
}  // namespace warpfuse::w4
