// Copies a table's row for each token, 16 bytes a thread.
#include <warpfuse/fault.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "eight.cuh"

namespace warpfuse {
namespace {

constexpr int kThreads = 256;

struct Params {
  FloatView<2> table, out;
  View<const int32_t, 1> ids;
  int32_t first, vocabulary, rowBytes;
  bool isShard;  // Other ranks then hold the rows past the end.
  FaultFlag pastEnd;
  WARPFUSE_FIELDS(table, out, ids, first, vocabulary, rowBytes, isShard, pastEnd)
};

__global__ void embedding(const __grid_constant__ Params p) {
  const int vector = blockIdx.y * kThreads + threadIdx.x;
  ptx::enterGrid();
  if (16 * vector >= p.rowBytes) return;
  const int64_t id = int64_t(*p.ids.at(blockIdx.x)) - p.first;
  storeVector(p.out.at(blockIdx.x) + 8 * vector,
              id >= 0 && id < p.vocabulary ? loadVector(p.table.at(id) + 8 * vector) : uint4{});
  p.pastEnd.raiseIf(id >= p.vocabulary && !p.isShard);
}

WARPFUSE_KERNELS() { addKernel("embedding", embedding, {kThreads}); }

}  // namespace
}  // namespace warpfuse
