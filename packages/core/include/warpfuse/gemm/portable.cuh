// The portable product: tiles of 128 weight rows through cp.async and mma.sync, with a quarter for each of four warps.
#pragma once
#include <warpfuse/gemm/portable_format.cuh>
#include <warpfuse/gemm/schedule.cuh>
#include <warpfuse/ptx/grid.cuh>

namespace warpfuse::portable {

constexpr int kHalf = 64, kStages = 4, kThreads = 128;
constexpr int kStepBytes = 64;  // Of each weight row.

// FP8 weights need registers for a second set of sums. As in portableLaunches.ts.
template <class F>
constexpr int kTileRows = F::kWidensWeights ? 64 : 128;

template <class F>
struct TileParams {
  View<const typename F::A, 2> a;
  View<const typename F::Weight, 2> weights[2];
  FloatView<2> out;  // Rows are dense, and aligned to 16 bytes.
  Epilogue epilogue;
  BlockScales blockScales;
  TileOrder order;
  int32_t depth;
  WARPFUSE_FIELDS(a, weights, out, epilogue, blockScales, order, depth)
};

// Rows of four 16-byte pieces. Two rows share the banks, so the swizzle goes by pairs. It also keeps two
// neighbouring pieces of four rows apart, which is what 8-byte loads read at once.
template <int Rows>
struct Operand {
  uint4 pieces[Rows][4];

  __device__ uint4& at(uint32_t row, uint32_t piece) { return pieces[row][piece ^ ((row & 2) | row / 4 % 2)]; }
};

template <class F>
struct Shared {
  Operand<kTileRows<F>> a[kStages][F::kParts];
  Operand<2 * kHalf> weights[kStages];
  float2 factors[2][kHalf];
  float scales[2][2][F::kWidensWeights ? kTileRows<F> : 1];  // Of even and odd steps: each half's, times each row's.
};

// Each 32 weight rows are stored in the order that leaves a lane with eight neighbouring result columns.
__device__ inline int weightRowOf(int stored) { return stored % 8 / 2 * 8 + stored / 8 * 2 + stored % 2; }

template <class F>
class Loader {
 public:
  // Rows past the end repeat the last one; their results are not stored.
  __device__ Loader(const TileParams<F>& p, int2 origin) : weightBytes_(p.depth * sizeof(typename F::Weight)) {
    for (int i = 0; i < 4; ++i) {
      const int column = origin.x + p.epilogue.halfStart(i / 2, kHalf) + i % 2 * 32 + weightRowOf(row());
      a_[i] = reinterpret_cast<const char*>(p.a.at(min(origin.y + 32 * i + row(), p.epilogue.rows - 1)));
      weights_[i] = reinterpret_cast<const char*>(p.weights[i / 2].at(min(column, p.epilogue.columns - 1)));
    }
  }

  __device__ bool has(int step) const { return step * kStepBytes < weightBytes_; }

  __device__ void load(Shared<F>& shared, int step) const {
    const int stage = step % kStages;
#pragma unroll
    for (int part = 0; part < F::kParts; ++part) {
      copy(shared.a[stage][part], a_, (step * F::kParts + part) * kStepBytes, F::kParts * weightBytes_);
    }
    copy(shared.weights[stage], weights_, step * kStepBytes, weightBytes_);
    ptx::commitCopies();
  }

 protected:
  static __device__ int row() { return threadIdx.x / 4; }
  static __device__ int piece() { return threadIdx.x % 4; }

  template <int Rows>
  static __device__ void copy(Operand<Rows>& to, const char* const (&rows)[4], int first, int end) {
    const int bytes = min(max(end - first - 16 * piece(), 0), 16), offset = bytes > 0 ? first + 16 * piece() : 0;
#pragma unroll
    for (int i = 0; i < Rows / 32; ++i) ptx::copyAsync(&to.at(32 * i + row(), piece()), rows[i] + offset, bytes);
  }

  const char *a_[4], *weights_[4];
  int weightBytes_;
};

// A warp's half of the rows, by 32 weight rows of each half.
template <class F>
struct Quarter {
  static constexpr int kGroups = kTileRows<F> / 32;  // Of 16 rows.
  using Sums = typename F::Sum[kGroups][8][4];

  Sums sums = {};

  static __device__ int lane() { return threadIdx.x % 32; }
  static __device__ int top() { return threadIdx.x / 64 * 16 * kGroups; }
  static __device__ int left() { return threadIdx.x / 32 % 2 * 32; }

  // ldmatrix gives a lane four consecutive weight codes of each of two pieces. These are the activations that meet
  // them: the first piece's upper and lower row, then the second's.
  static __device__ uint2 wideA(Shared<F>& shared, int stage, int piece, int group, int k, const uint32_t* codes) {
    if constexpr (F::kWidensA) {
      return F::widen(codes[k]);
    } else {
      const int row = top() + 16 * group + k % 2 * 8 + lane() / 4;
      return reinterpret_cast<uint2*>(&shared.a[stage][piece / 2].at(row, k / 2 * 2 + lane() % 4 / 2))[lane() % 2];
    }
  }

  // `fetch` runs while the first operands are on their way from shared memory.
  template <class Fetch>
  static __device__ void multiply(Sums& into, Shared<F>& shared, int stage, Fetch fetch) {
#pragma unroll
    for (int piece = 0; piece < 4; piece += 2) {
      uint32_t a[kGroups][4], b[4][4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int weightRow = i / 2 * kHalf + left() + i % 2 * 16 + lane() / 16 * 8 + lane() % 8;
        if (F::kParts == 1 && i < kGroups) {
          ptx::loadMatrices(a[i], &shared.a[stage][0].at(top() + 16 * i + lane() % 16, piece + lane() / 16));
        }
        ptx::loadMatrices(b[i], &shared.weights[stage].at(weightRow, piece + lane() / 8 % 2));
      }
      if (piece == 0) fetch();
#pragma unroll
      for (int i = 0; i < kGroups; ++i) {
        if constexpr (F::kWidensWeights) {
#pragma unroll
          for (int k = 0; k < 2; ++k) {
            const uint2 upper = wideA(shared, stage, piece, i, 2 * k, a[i]);
            const uint2 lower = wideA(shared, stage, piece, i, 2 * k + 1, a[i]);
            const uint32_t x[] = {upper.x, lower.x, upper.y, lower.y};
#pragma unroll
            for (int j = 0; j < 8; ++j) {
              const uint2 w = F::widen(b[j / 2][j % 2 * 2 + k]);
              F::multiply(into[i][j], x, w.x, w.y);
            }
          }
        } else {
          for (int j = 0; j < 8; ++j) F::multiply(into[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
        }
      }
    }
  }

  template <class Fetch>
  __device__ void accumulate(Shared<F>& shared, int step, Fetch fetch) {
    if constexpr (F::kWidensWeights) {
      Sums runs = {};
      multiply(runs, shared, step % kStages, fetch);
#pragma unroll
      for (int at = 0; at < 32 * kGroups; ++at) {
        const int i = at / 32, j = at / 4 % 8, c = at % 4;
        const float scale = shared.scales[step % 2][j / 4][top() + 16 * i + c / 2 * 8 + lane() / 4];
        sums[i][j][c] = fmaf(runs[i][j][c], scale, sums[i][j][c]);
      }
    } else {
      multiply(sums, shared, step % kStages, fetch);
    }
  }
};

// Integer products have no GELU.
template <class F>
__device__ void storeEight(const TileParams<F>& p, int row, int column, float (&y)[8]) {
  if (row >= p.epilogue.rows) return;
  if (!F::kIsInteger && p.epilogue.activation == Activation::Gelu) {
    for (float& it : y) it = gelu(it);
  }
  const bool hasResidual = p.epilogue.residual.data;
  if (column + 8 > p.epilogue.columns) {
#pragma unroll 1
    for (int i = column; i < p.epilogue.columns; ++i) {
      p.out.store(hasResidual ? __fadd_rn(y[0], p.epilogue.residual(row, i)) : y[0], row, i);
      for (int j = 0; j < 7; ++j) y[j] = y[j + 1];  // Registers take no index.
    }
    return;
  }
  for (int i = 0; i < 8 && hasResidual; i += 4) {
    const float4 four = p.epilogue.residual.loadFour(row, column + i);
    const float others[] = {four.x, four.y, four.z, four.w};
    for (int j = 0; j < 4; ++j) y[i + j] = __fadd_rn(y[i + j], others[j]);
  }
  if (p.out.dtype == DType::Float32) {
    reinterpret_cast<float4*>(p.out.at(row, column))[0] = {y[0], y[1], y[2], y[3]};
    reinterpret_cast<float4*>(p.out.at(row, column))[1] = {y[4], y[5], y[6], y[7]};
  } else {
    auto pair = [&](int i) { return packPair(p.out.dtype, y[i], y[i + 1]); };
    *reinterpret_cast<uint4*>(p.out.at(row, column)) = {pair(0), pair(2), pair(4), pair(6)};
  }
}

// A block's whole work. `more` goes to the loader.
template <class F, class AnyLoader, class... More>
__device__ __forceinline__ void multiplyTile(const TileParams<F>& p, const More&... more) {
  extern __shared__ uint4 memory[];
  auto& shared = *reinterpret_cast<Shared<F>*>(memory);
  const int2 place = p.order.placeOf(blockIdx.x);
  const int2 origin{place.x * p.epilogue.tileColumns(kHalf), place.y * kTileRows<F>};
  const int ownHalf = threadIdx.x / kHalf, own = threadIdx.x % kHalf;
  const AnyLoader loader(p, origin, more...);
  RunScales<F> scales;
  auto loadScales = [&](int step) {
    if (!F::kWidensWeights || !loader.has(step)) return;
    scales.load(p.blockScales, p.epilogue, origin.y + own, origin.x, step * kStepBytes);
  };
  ptx::enterGrid();
  for (int step = 0; step < kStages - 1 && p.depth > 0; ++step) loader.load(shared, step);
  loadScales(0);
  shared.factors[ownHalf][own] =
      p.epilogue.columnFactors(ownHalf, origin.x + p.epilogue.halfStart(ownHalf, kHalf) + own);

  Quarter<F> quarter;
  for (int step = 0; loader.has(step); ++step) {
    if constexpr (F::kWidensWeights) {
      static_assert(kTileRows<F> == kHalf, "a thread has one row of one half");
      shared.scales[step % 2][ownHalf][own] = scales.row * (ownHalf ? scales.halves[1] : scales.halves[0]);
    }
    ptx::waitForCopies<kStages - 2>();
    __syncthreads();
    loadScales(step + 1);
    quarter.accumulate(shared, step, [&] { loader.load(shared, step + kStages - 1); });
  }
  ptx::waitForCopies<0>();
  __syncthreads();

  const int column = quarter.left() + quarter.lane() % 4 * 8;
#pragma unroll
  for (int i = 0; i < 2 * Quarter<F>::kGroups; ++i) {
    const int row = origin.y + quarter.top() + 8 * i + quarter.lane() / 4;
    const float rowScale = p.epilogue.rowScale(row);
    float y[2][8];
#pragma unroll
    for (int j = 0; j < 16; ++j) {
      y[j / 8][j % 8] =
          dequantize(quarter.sums[i / 2][j / 2][i % 2 * 2 + j % 2], rowScale, shared.factors[j / 8][column + j % 8]);
    }
    if (p.epilogue.isSwiglu()) {
      for (int j = 0; j < 8; ++j) y[0][j] = swiglu(y[0][j], y[1][j]);
    } else {
      storeEight(p, row, origin.x + kHalf + column, y[1]);
    }
    storeEight(p, row, origin.x + column, y[0]);
  }
}

template <class F>
__global__ void __launch_bounds__(kThreads) portableGemm(const __grid_constant__ TileParams<F> p) {
  multiplyTile<F, Loader<F>>(p);
}

template <class F>
void addTiles(const std::string& name) {
  addKernel(name, portableGemm<F>, {kThreads, sizeof(Shared<F>)});
}

}  // namespace warpfuse::portable
