// The portable product: 128 x 128 tiles through cp.async and mma.sync, with a 64 x 64 quarter for each of four warps.
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/mma.cuh>

#include <warpfuse/gemm/epilogue.cuh>
#include <warpfuse/gemm/schedule.cuh>

namespace warpfuse {
namespace {

constexpr int kTile = 128, kHalf = 64, kDepth = 64, kStages = 4, kThreads = 128;

struct Params {
  View<const int8_t, 2> a, weights[2];
  FloatView<2> out;  // Rows are dense, and aligned to 16 bytes.
  Epilogue epilogue;
  TileOrder order;
  int32_t depth;
  WARPFUSE_FIELDS(a, weights, out, epilogue, order, depth)
};

// 128 rows of four 16-byte pieces. Two rows share the banks, so the swizzle goes by pairs.
struct Operand {
  uint4 pieces[kTile][4];

  __device__ uint4& at(uint32_t row, uint32_t piece) { return pieces[row][piece ^ row / 2 % 4]; }
};

struct Shared {
  Operand a[kStages], weights[kStages];
  float2 factors[2][kHalf];
};

// Each 32 weight rows are stored in the order that leaves a lane with eight neighbouring result columns.
__device__ int weightRowOf(int stored) { return stored % 8 / 2 * 8 + stored / 8 * 2 + stored % 2; }

class Loader {
 public:
  // Rows past the end repeat the last one; their results are not stored.
  __device__ Loader(const Params& p, int2 origin) : left_(p.depth - 16 * piece()) {
    for (int i = 0; i < 4; ++i) {
      const int column = origin.x + p.epilogue.halfStart(i / 2, kHalf) + i % 2 * 32 + weightRowOf(row());
      a_[i] = p.a.at(min(origin.y + 32 * i + row(), p.epilogue.rows - 1));
      weights_[i] = p.weights[i / 2].at(min(column, p.epilogue.columns - 1));
    }
  }

  __device__ void load(Shared& shared, int step) const {
    const int bytes = min(max(left_ - step * kDepth, 0), 16), offset = bytes > 0 ? step * kDepth + 16 * piece() : 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      ptx::copyAsync(&shared.a[step % kStages].at(32 * i + row(), piece()), a_[i] + offset, bytes);
      ptx::copyAsync(&shared.weights[step % kStages].at(32 * i + row(), piece()), weights_[i] + offset, bytes);
    }
    ptx::commitCopies();
  }

 private:
  static __device__ int row() { return threadIdx.x / 4; }
  static __device__ int piece() { return threadIdx.x % 4; }

  const int8_t *a_[4], *weights_[4];
  int left_;
};

__device__ void storeEight(const Params& p, int row, int column, const float (&y)[8]) {
  if (row >= p.epilogue.rows) return;
  if (column + 8 > p.epilogue.columns) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (column + i < p.epilogue.columns) p.out.store(y[i], row, column + i);
    }
  } else if (p.out.dtype == DType::Float32) {
    reinterpret_cast<float4*>(p.out.at(row, column))[0] = {y[0], y[1], y[2], y[3]};
    reinterpret_cast<float4*>(p.out.at(row, column))[1] = {y[4], y[5], y[6], y[7]};
  } else {
    auto pair = [&](int i) { return packPair(p.out.dtype, y[i], y[i + 1]); };
    *reinterpret_cast<uint4*>(p.out.at(row, column)) = {pair(0), pair(2), pair(4), pair(6)};
  }
}

__global__ void __launch_bounds__(kThreads) portableGemm(const __grid_constant__ Params p) {
  extern __shared__ uint4 memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  const int2 place = p.order.placeOf(blockIdx.x), origin{place.x * p.epilogue.tileColumns(kHalf), place.y * kTile};
  // A warp has 64 rows, and 32 weight rows of each half.
  const int lane = threadIdx.x % 32, top = threadIdx.x / 64 * 64, left = threadIdx.x / 32 % 2 * 32;
  const Loader loader(p, origin);
  ptx::enterGrid();
  for (int step = 0; step < kStages - 1 && p.depth > 0; ++step) loader.load(shared, step);
  const int ownHalf = threadIdx.x / kHalf, ownColumn = threadIdx.x % kHalf;
  shared.factors[ownHalf][ownColumn] =
      p.epilogue.columnFactors(ownHalf, origin.x + p.epilogue.halfStart(ownHalf, kHalf) + ownColumn);

  int32_t sums[4][8][4] = {};
  for (int step = 0; step * kDepth < p.depth; ++step) {
    ptx::waitForCopies<kStages - 2>();
    __syncthreads();
#pragma unroll
    for (int piece = 0; piece < 4; piece += 2) {
      uint32_t a[4][4], b[4][4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int weightRow = i / 2 * kHalf + left + i % 2 * 16 + lane / 16 * 8 + lane % 8;
        ptx::loadMatrices(a[i], &shared.a[step % kStages].at(top + 16 * i + lane % 16, piece + lane / 16));
        ptx::loadMatrices(b[i], &shared.weights[step % kStages].at(weightRow, piece + lane / 8 % 2));
      }
      if (piece == 0) loader.load(shared, step + kStages - 1);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        for (int j = 0; j < 8; ++j) ptx::multiply(sums[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
      }
    }
  }
  ptx::waitForCopies<0>();
  __syncthreads();

  const int column = left + lane % 4 * 8;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const int row = origin.y + top + 8 * i + lane / 4;
    const float rowScale = p.epilogue.rowScale(row);
    float y[2][8];
#pragma unroll
    for (int j = 0; j < 16; ++j) {
      y[j / 8][j % 8] =
          dequantize(sums[i / 2][j / 2][i % 2 * 2 + j % 2], rowScale, shared.factors[j / 8][column + j % 8]);
    }
    if (p.epilogue.isSwiglu()) {
      for (int j = 0; j < 8; ++j) y[0][j] = swiglu(y[0][j], y[1][j]);
    } else {
      storeEight(p, row, origin.x + kHalf + column, y[1]);
    }
    storeEight(p, row, origin.x + column, y[0]);
  }
}

WARPFUSE_KERNELS() { addKernel("portable", portableGemm, {kThreads, sizeof(Shared)}); }

}  // namespace
}  // namespace warpfuse
