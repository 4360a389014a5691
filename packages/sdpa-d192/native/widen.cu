// FP8 codes to BF16, times their block scales if they have any, for a GPU whose tensor cores lack the format.
#include <warpfuse/e4m3.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/view.cuh>

namespace warpfuse {
namespace {

constexpr int kThreads = 128;

// All are [batch, rows, heads, columns], but that the scales have one entry for each 32 columns or rows.
struct Params {
  View<const uint8_t, 4> codes, scales;  // `scales` may be null.
  View<uint16_t, 4> out;
  bool isByRow;
  Divisor vectors, heads, rows;
  int64_t count;
  WARPFUSE_FIELDS(codes, scales, out, isByRow, vectors, heads, rows, count)
};

__global__ void widen(const __grid_constant__ Params p) {
  ptx::enterGrid();
  for (int64_t i = int64_t(blockIdx.x) * kThreads + threadIdx.x; i < p.count; i += int64_t(gridDim.x) * kThreads) {
    const auto [line, vector] = p.vectors.divide(i);
    const auto [token, head] = p.heads.divide(line);
    const auto [batch, row] = p.rows.divide(token);
    const uint2 codes = __ldcs(reinterpret_cast<const uint2*>(p.codes.at(batch, row, head)) + vector);
    uint2 scales{0x7f7f7f7f, 0x7f7f7f7f};
    if (p.scales.data && p.isByRow) {
      scales = reinterpret_cast<const uint2*>(p.scales.at(batch, row / 32, head))[vector];
    } else if (p.scales.data) {
      scales.x = scales.y = 0x01010101u * *p.scales.at(batch, row, head, vector / 4);
    }
    auto widenFour = [](uint32_t four, uint32_t exponents) {
      const float4 x = unpackE4m3(four);
      auto scale = [&](int j) { return decodeE8m0(exponents >> 8 * j & 0xff); };
      return uint2{packPair<bfloat16>(x.x * scale(0), x.y * scale(1)),
                   packPair<bfloat16>(x.z * scale(2), x.w * scale(3))};
    };
    const uint2 low = widenFour(codes.x, scales.x), high = widenFour(codes.y, scales.y);
    reinterpret_cast<uint4*>(p.out.at(batch, row, head))[vector] = {low.x, low.y, high.x, high.y};
  }
}

WARPFUSE_KERNELS() { addKernel("widen", widen, {kThreads}); }

}  // namespace
}  // namespace warpfuse
