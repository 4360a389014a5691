// Portable attention: a block for each row tile and 16 rows for each warp, whose queries stay in registers.
// Tiles of 64 keys arrive through cp.async while the one before is multiplied.
#include <warpfuse/attention/portable.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "store_rows.cuh"

namespace warpfuse {
namespace {

constexpr int kTileKeys = 64, kThreads = 256;

using Operand = View<const uint16_t, 4>;  // [batch, rows, heads, columns]

struct Params {
  Operand q, k, kTail, v;  // `kTail` is the key's columns from 128 on, which may be a tensor of one head.
  Problem problem;
  bool isTailShared;
  WARPFUSE_FIELDS(q, k, kTail, v, problem, isTailShared)
};

// 64 rows of 64 columns, swizzled.
struct Panel {
  alignas(128) uint8_t bytes[kTileKeys * 128];

  // Rows from `rows` on are zero, so nothing beyond a sequence's end is ever read.
  __device__ void loadAsync(const uint16_t* first, int64_t rowStride, int rows) {
#pragma unroll
    for (int top = 0; top < kTileKeys; top += kThreads / 8) {
      const int row = top + threadIdx.x / 8;
      const uint16_t* source = first + (row < rows ? row * rowStride : 0) + threadIdx.x % 8 * 8;
      ptx::copyAsync(bytes + swizzled(row, threadIdx.x % 8), source, row < rows ? 16 : 0);
    }
  }

  __device__ const uint8_t* at(int row, int piece) const { return bytes + swizzled(row, piece); }
};

template <int HeadSize>
struct Stage {
  Panel keys[HeadSize / 64], values[2];

  __device__ void loadAsync(const Params& p, const Work& work, int tile) {
    const int row = work.keys.first + tile * kTileKeys, rows = work.keys.length - tile * kTileKeys;
    for (int i = 0; i < 2; ++i) {
      keys[i].loadAsync(p.k.at(work.batch, row, work.keyHead) + 64 * i, p.k.strides[1], rows);
      values[i].loadAsync(p.v.at(work.batch, row, work.keyHead) + 64 * i, p.v.strides[1], rows);
    }
    if constexpr (HeadSize > 128)
      keys[2].loadAsync(p.kTail.at(work.batch, row, p.isTailShared ? 0 : work.keyHead), p.kTail.strides[1], rows);
    ptx::commitCopies();
  }
};

template <class T, int HeadSize>
__device__ void attend(const Params& p, const Work& work, Stage<HeadSize>* stages, Softmax<T>& softmax,
                       Outputs& outputs) {
  const int lane = threadIdx.x % 32, top = threadIdx.x / 32 * 16;
  const Mask mask(p.problem, work, top);
  const float scale = p.problem.scoreScale();
  stages[0].loadAsync(p, work, work.endTile - 1);

  uint32_t queries[HeadSize / 16][4];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int row = work.firstRow + min(top + lane / 4 + 8 * half, work.liveRows - 1);
    const auto* pairs = reinterpret_cast<const uint32_t*>(p.q.at(work.batch, row, work.head)) + lane % 4;
#pragma unroll
    for (int i = 0; i < HeadSize / 8; ++i) queries[i / 2][i % 2 * 2 + half] = pairs[4 * i];
  }

  for (int tile = work.endTile - 1, at = 0; tile >= work.firstTile; --tile, at ^= 1) {
    ptx::waitForCopies<0>();
    __syncthreads();
    if (tile > work.firstTile) stages[at ^ 1].loadAsync(p, work, tile - 1);
    if (top >= work.liveRows || mask.hidesAll(tile * kTileKeys, kTileKeys)) continue;

    float scores[kTileKeys / 2] = {};
#pragma unroll
    for (int step = 0; step < HeadSize / 16; ++step)
      addScores<T>(scores, queries[step], step % 4 * 2,
                   [&](int key, int piece) { return stages[at].keys[step / 4].at(key, piece); });
    if (mask.hidesAny(tile * kTileKeys, kTileKeys)) mask.apply(scores, tile * kTileKeys);
    addValues(outputs, scores, softmax, scale,
              [&](int key, int piece) { return stages[at].values[piece / 8].at(key, piece % 8); });
  }
  __syncthreads();
}

template <class T, int HeadSize>
__global__ void __launch_bounds__(kThreads, 1) portableAttention(const __grid_constant__ Params p) {
  extern __shared__ __align__(128) uint8_t memory[];
  ptx::enterGrid();
  const Work work = p.problem.workAt<kTileKeys>(blockIdx.x);
  Softmax<T> softmax;
  Outputs outputs = {};
  if (work.firstTile < work.endTile) attend(p, work, reinterpret_cast<Stage<HeadSize>*>(memory), softmax, outputs);
  storeRows(p.problem, work, threadIdx.x / 32 * 16, softmax, outputs, memory + threadIdx.x / 32 * 2048);
}

template <class T>
void addDType(const std::string& name) {
  addKernel("portable." + name + ".192", portableAttention<T, 192>, {kThreads, 2 * sizeof(Stage<192>)});
  addKernel("portable." + name + ".128", portableAttention<T, 128>, {kThreads, 2 * sizeof(Stage<128>)});
}

WARPFUSE_KERNELS() {
  addDType<bfloat16>("bfloat16");
  addDType<float16>("float16");
}

}  // namespace
}  // namespace warpfuse
