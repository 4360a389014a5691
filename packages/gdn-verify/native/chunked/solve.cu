// Writes the records of chunks.cuh. A block takes one chunk of one key head, and then each warp one of its value heads.
// With unit keys, no entry of the system or its inverse is much above 1, so they are FP16 whatever the inputs are.
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/math.cuh>

#include "../softplus.cuh"
#include "panel.cuh"
#include "square.cuh"

namespace warpfuse::chunked {
namespace {

constexpr int kWarps = kSide;

// As good as none, and it keeps the running sums small enough for their differences to be accurate.
constexpr float kLeastLogDecay = -64;

// Of one value head. Logarithms are to base 2.
struct Gates {
  float beta[kTokens], logDecay[kTokens];  // The second is G.
  float lasting[kTokens];                  // beta * exp(G[63] - G)
};

// The panels of k and then those of q follow it.
struct alignas(1024) Shared {
  Sums keyProducts[kSquares][32];
  Square queryProducts[kSquares][32];
  float keyScales[kTokens], queryScales[kTokens];  // One over the norm.
  Gates gates[kWarps];
};
static_assert(sizeof(Shared) == 19 * 1024, "SOLVE_SHARED_BYTES in src/chunked/plan.ts");

// The square of a * b^T at `row` and `column`.
template <class T>
__device__ Sums product(Panel* a, int row, Panel* b, int column, int panels) {
  Sums sums{};
#pragma unroll 1
  for (int panel = 0; panel < panels; ++panel) {
#pragma unroll
    for (int step = 0; step < kPanelColumns / 16; ++step) {
      uint32_t left[4], right[4];
      ptx::loadMatrices(left, a[panel].downward(row, step));
      ptx::loadMatrices(right, b[panel].across(column, step));
      ptx::multiplyTwo<T>(sums.values, left, right);
    }
  }
  return sums;
}

// A warp's 16 rows of the unit vectors' products.
template <class T>
__device__ void multiplyTokens(Shared& shared, Panel* keys, Panel* queries, int panels) {
  const int warp = warpIndex(), lane = threadIdx.x % 32, top = 16 * warp;
  auto measure = [&](Panel* vectors, float* scales) {
    const Sums squares = product<T>(vectors, warp, vectors, warp, panels);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      // A key of zeros writes nothing, but its update over its norm could overflow FP16.
      const float scale = squares.values[i] == 0 ? 0 : rsqrtf(squares.values[i] + 1e-6f);
      if (Sums::rowOf(i) == Sums::columnOf(i)) scales[top + Sums::rowOf(i)] = scale;
    }
  };
  measure(keys, shared.keyScales);
  measure(queries, shared.queryScales);
  __syncthreads();

  for (int column = 0; column <= warp; ++column) {
    auto lower = [&](Panel* vectors, const float* scales) {
      return product<T>(vectors, warp, keys, column, panels).map([&](float sum, int i, int j) {
        return 16 * column + j <= top + i ? sum * scales[top + i] * shared.keyScales[16 * column + j] : 0;
      });
    };
    shared.keyProducts[squareAt(warp, column)][lane] = lower(keys, shared.keyScales);
    shared.queryProducts[squareAt(warp, column)][lane] = lower(queries, shared.queryScales).rounded();
  }
  __syncthreads();
}

// A lane has tokens `lane` and `32 + lane`. Those past the end change nothing.
__device__ void openGates(const Params& p, Rows rows, int head, Shared& shared, Gates& gates, Factors& factors) {
  const int lane = threadIdx.x % 32;
  const float rate = -1.442695041f * expf(p.aLog(head)), bias = p.dtBias(head);
  float sums[2], betas[2], total = 0;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int token = 32 * half + lane;
    const int64_t row = rows.first + min(token, rows.count - 1);
    const float x = p.a(row, head) + bias, beta = ptx::sigmoid(p.b(row, head));
    const float own = token < rows.count ? rate * softplus(x) : 0;
    betas[half] = token < rows.count ? beta : 0;
    sums[half] = total + warpRunningSum(own < kLeastLogDecay ? kLeastLogDecay : own);
    total = __shfl_sync(~0u, sums[half], 31);
  }
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int token = 32 * half + lane;
    const float decay = ptx::exp2Approximate(sums[half]);
    gates.beta[token] = betas[half];
    gates.logDecay[token] = sums[half];
    gates.lasting[token] = betas[half] * ptx::exp2Approximate(total - sums[half]);
    factors.keys[token] = decay * shared.keyScales[token];
    factors.queries[token] = decay * shared.queryScales[token] * p.scale;
    if (token == kTokens - 1) factors.decay = decay;
  }
}

// The transpose of (I - strictlyLower(system))^-1. The inverses of diagonal blocks are joined in pairs, which unlike a
// series of powers makes nothing larger than the result.
__device__ Sums invertDiagonal(const Sums& system) {
  Sums inverse = system.map([](float, int i, int j) { return float(i == j); });
#pragma unroll
  for (int size = 1; size < 16; size *= 2) {
    const Sums joint = system.map([&](float it, int i, int j) { return i > j && (i ^ j) / size == 1 ? it : 0; });
    const Square halves = inverse.rounded();
    inverse.add(Sums{}.add(halves, joint.rounded()).rounded(), halves.transposed());
  }
  return inverse;
}

template <class T>
struct Solver {
  const Shared& shared;
  const Gates& gates;
  Record& record;
  const float scale;
  Square inverse[kSquares];  // M's squares, each transposed.

  __device__ void write(TriangleName name, int row, int column, const Square& square) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) record.triangles[name][squareAt(row, column)][i][threadIdx.x % 32] = square.pairs[i];
  }

  // -beta * k k^T
  __device__ Sums system(int row, int column) const {
    return shared.keyProducts[squareAt(row, column)][threadIdx.x % 32].map(
        [&](float it, int i, int) { return -gates.beta[16 * row + i] * it; });
  }

  __device__ void settle(int row, int column, const Sums& transposed) {
    inverse[squareAt(row, column)] = transposed.rounded();
    const Sums updating = transposed.map(
        [&](float it, int j, int i) { return it * gates.lasting[16 * column + j] * shared.keyScales[16 * row + i]; });
    Square high, low;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      splitPair<T>(updating.values[2 * i], updating.values[2 * i + 1], high.pairs[i], low.pairs[i]);
    write(kUpdatingHigh, row, column, high.transposed());
    write(kUpdatingLow, row, column, low.transposed());
  }

  // Forward substitution, from the rows above.
  template <int kRow>
  __device__ void invertRow() {
    settle(kRow, kRow, invertDiagonal(system(kRow, kRow)));
    const Square diagonal = inverse[squareAt(kRow, kRow)].transposed();
    Square left[kSide];
#pragma unroll
    for (int between = 0; between < kRow; ++between) left[between] = system(kRow, between).rounded();
#pragma unroll
    for (int column = 0; column < kRow; ++column) {
      Sums sums{};
#pragma unroll
      for (int between = column; between < kRow; ++between) sums.add(inverse[squareAt(between, column)], left[between]);
      settle(kRow, column, Sums{}.add(sums.rounded(), diagonal));
    }
  }

  template <int kRow>
  __device__ void mixRow() const {
#pragma unroll
    for (int column = 0; column <= kRow; ++column) {
      Sums sums{};
#pragma unroll
      for (int between = column; between <= kRow; ++between)
        sums.add(shared.queryProducts[squareAt(kRow, between)][threadIdx.x % 32], inverse[squareAt(between, column)]);
      const Sums mixing = sums.map([&](float it, int i, int j) {
        const float logDecay = gates.logDecay[16 * kRow + i] - gates.logDecay[16 * column + j];
        return it * (scale * gates.beta[16 * column + j]) * ptx::exp2Approximate(fminf(logDecay, 0));
      });
      write(kMixing, kRow, column, mixing.rounded<T>());
    }
  }

  template <int kRow = 0>
  __device__ void solve() {
    invertRow<kRow>();
    mixRow<kRow>();
    if constexpr (kRow + 1 < kSide) solve<kRow + 1>();
  }
};

template <class T>
__global__ void __launch_bounds__(32 * kWarps, kIsHopperBuild ? 4 : 3) solve(const __grid_constant__ Params p) {
  extern __shared__ __align__(1024) uint8_t memory[];
  auto& shared = *reinterpret_cast<Shared*>(memory);
  ptx::enterGrid();
  if (blockIdx.x < p.sequences.sweepers) {
    if (blockIdx.y > 0) return;
    if (blockIdx.x == 0) p.faults.checkAll(p.sequences, p.keeping);
    p.sequences.sweep([&](int64_t row) {
      for (int i = 8 * threadIdx.x; i < p.heads * p.values; i += 8 * 32 * kWarps)
        *reinterpret_cast<uint4*>(p.out.at(row, i / p.values) + i % p.values) = {};
    });
    return;
  }
  // Backwards, so that the first chunks are still in L2 when the scan starts.
  const uint32_t block = gridDim.x - 1 - blockIdx.x;
  const int chunk = block / p.keyHeads, keyHead = block % p.keyHeads, warp = warpIndex();
  const Rows rows = p.rowsOfChunk(chunk);
  if (rows.count == 0) return;

  const int panels = (p.keys + kPanelColumns - 1) / kPanelColumns;
  Panel *keys = reinterpret_cast<Panel*>(&shared + 1), *queries = keys + panels;
  for (int i = 0; i < panels; ++i) {
    keys[i].fetch({p.k, rows, keyHead, p.keys, i * kPanelColumns});
    queries[i].fetch({p.q, rows, keyHead, p.keys, i * kPanelColumns});
  }
  ptx::commitCopies();
  ptx::waitForCopies<0>();
  __syncthreads();
  multiplyTokens<T>(shared, keys, queries, panels);

  const int ofKey = blockIdx.y * kWarps + warp, head = keyHead * p.headsPerKey() + ofKey;
  if (ofKey >= p.headsPerKey()) return;
  Record& record = p.records[int64_t(chunk) * p.heads + head];
  openGates(p, rows, head, shared, shared.gates[warp], record.factors);
  __syncwarp();
  Solver<T>{shared, shared.gates[warp], record, p.scale}.solve();
}

WARPFUSE_KERNELS() {
  addKernel("solve.bfloat16", solve<bfloat16>, {32 * kWarps});
  addKernel("solve.float16", solve<float16>, {32 * kWarps});
}

}  // namespace
}  // namespace warpfuse::chunked
