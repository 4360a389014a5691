// INT4 weights widened to INT8, for the tiled programs.
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/view.cuh>

namespace warpfuse {
namespace {

constexpr int kThreads = 128;

struct Params {
  View<const uint8_t, 2> packed;  // [rows, bytes], with rows aligned to 8 bytes.
  View<int8_t, 2> codes;          // Rows are padded to whole vectors.
  int64_t bytes, count;
  Divisor vectorsPerRow;
  WARPFUSE_FIELDS(packed, codes, bytes, count, vectorsPerRow)
};

// The four nibbles of a 16-bit word as signed bytes.
__device__ uint32_t widenNibbles(uint32_t nibbles) {
  const uint32_t spread = __byte_perm(nibbles, nibbles >> 4, 0x5140) & 0x0f0f0f0f;
  return spread | (spread & 0x08080808) * 0x1e;
}

__global__ void unpackInt4(const __grid_constant__ Params p) {
  ptx::enterGrid();
  for (int64_t i = int64_t(blockIdx.x) * kThreads + threadIdx.x; i < p.count; i += int64_t(gridDim.x) * kThreads) {
    const auto [row, vector] = p.vectorsPerRow.divide(i);
    const uint8_t* source = p.packed.at(row) + 8 * vector;
    uint64_t packed = 0;
    if (8 * vector + 8 <= p.bytes) {
      packed = *reinterpret_cast<const uint64_t*>(source);
    } else {
      for (int byte = 0; 8 * vector + byte < p.bytes; ++byte) packed |= uint64_t(source[byte]) << 8 * byte;
    }
    reinterpret_cast<uint4*>(p.codes.at(row))[vector] = {widenNibbles(packed), widenNibbles(packed >> 16),
                                                         widenNibbles(packed >> 32), widenNibbles(packed >> 48)};
  }
}

WARPFUSE_KERNELS() { addKernel("unpack-int4", unpackInt4, {kThreads}); }

}  // namespace
}  // namespace warpfuse
