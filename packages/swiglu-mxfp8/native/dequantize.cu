// MXFP8 back to FP32, four values a thread.
#include <warpfuse/e4m3.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "scales.cuh"

namespace warpfuse {
namespace {

constexpr int kThreads = 256;

struct Params {
  View<const uint8_t, 2> data;  // [rows, columns]
  Scales scales;
  View<float, 2> out;
  int64_t columns;
  Divisor quadsPerRow;
  int64_t count;
  WARPFUSE_FIELDS(data, scales, out, columns, quadsPerRow, count)
};

__global__ void dequantize(const __grid_constant__ Params p) {
  ptx::enterGrid();
  for (int64_t i = int64_t(blockIdx.x) * kThreads + threadIdx.x; i < p.count; i += int64_t(gridDim.x) * kThreads) {
    auto [row, quad] = p.quadsPerRow.divide(i);
    const uint8_t* codes = p.data.at(row) + 4 * quad;
    float* out = p.out.at(row) + 4 * quad;
    float scale = decodeE8m0(*p.scales.at(row, quad / 8));
    int count = min(p.columns - 4 * quad, int64_t(4));
    if (count == 4 && uintptr_t(codes) % 4 == 0 && uintptr_t(out) % 16 == 0) {
      float4 x = unpackE4m3(*reinterpret_cast<const uint32_t*>(codes));
      *reinterpret_cast<float4*>(out) = {x.x * scale, x.y * scale, x.z * scale, x.w * scale};
    } else {
      for (int j = 0; j < count; ++j) out[j] = unpackE4m3(codes[j]).x * scale;
    }
  }
}

WARPFUSE_KERNELS() { addKernel("dequantize", dequantize, {kThreads}); }

}  // namespace
}  // namespace warpfuse
