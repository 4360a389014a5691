// gdnChunked: the delta rule over chunks of 64 tokens, in two kernels.
//
// Within a chunk, let k and q be of unit length, G the running sum of the log decays, and S the state before it.
// The tokens' updates depend on one another through a triangular system, whose inverse does not depend on S or v:
//
//   M = (I + beta * strictlyLower(k k^T))^-1
//
// solve.cu inverts it for all chunks at once, and leaves a `Record` of each. scan.cuh then walks along a sequence:
//
//   residuals = v - exp(G) k S
//   out       = exp(G) q S + mixing residuals    mixing[i][j]   = (lower(q k^T) M)[i][j] beta[j] exp(G[i] - G[j])
//   S         = exp(G[63]) S + k^T updates       updates        = updating residuals
//                                                updating[i][j] = M[i][j] beta[j] exp(G[63] - G[j])
//
// Where keys are alike, a chunk's updates nearly cancel, and BF16's rounding of them could be 2% of the state. So
// `mixing` is multiplied out before it is rounded, and `updating` and the updates are each a sum of two 16-bit numbers.
// The products read q and k as they are stored, with their norms among the factors: rounded unit keys would leave
// errors in directions that no later token corrects.
#pragma once
#include <warpfuse/warp.cuh>

#include "../sequences.cuh"

namespace warpfuse::chunked {

constexpr int kTokens = 64;

// A chunk's matrices are cut into squares of 16 x 16, of which those on and below the diagonal are stored.
constexpr int kSide = kTokens / 16, kSquares = kSide * (kSide + 1) / 2;

__device__ constexpr int squareAt(int row, int column) { return row * (row + 1) / 2 + column; }

// Each square is four 8 x 8 matrices in row-major order: upper left, lower left, upper right, lower right.
using Triangle = uint32_t[kSquares][4][32];

enum TriangleName { kUpdatingHigh, kUpdatingLow, kMixing, kTriangles };

struct alignas(16) Factors {
  float keys[kTokens], queries[kTokens];  // exp(G) over the norm; for queries, times the scale.
  float decay;                            // Of the whole chunk.
};

// Of one chunk and one value head.
struct Record {
  Triangle triangles[kTriangles];
  Factors factors;
  uint8_t unused[1024 - sizeof(Factors)];
};
static_assert(sizeof(Record) == 16384, "RECORD_BYTES in src/chunked/plan.ts");

// A sequence's chunks. They start anew after the tokens whose state is kept.
struct Chunks {
  Rows rows;
  Kept kept;

  static __device__ int covering(uint32_t tokens) { return (tokens + kTokens - 1) / kTokens; }

  __device__ int untilKept() const { return covering(kept.tokens); }

  __device__ int count() const { return untilKept() + covering(rows.count - kept.tokens); }

  __device__ Rows operator[](int chunk) const {
    const bool isEarly = chunk < untilKept();
    const int first = isEarly ? chunk * kTokens : kept.tokens + (chunk - untilKept()) * kTokens;
    return {rows.first + first, min((isEarly ? kept.tokens : rows.count) - first, kTokens)};
  }
};

struct Params {
  Sequences sequences;
  Keeping keeping;
  View<uint16_t, 3> q, k, v, out;  // [tokens, heads, size]
  FloatView<2> a, b;               // [tokens, heads]
  FloatView<1> aLog, dtBias;       // [heads]
  FloatView<4> state;              // [pool, heads, keys, values], FP32 or BF16
  Record* records;                 // [capacity, heads]: the live sequences' chunks, in order.
  int32_t capacity, heads, keyHeads, keys, values;
  float scale;
  PromptFaults faults;
  WARPFUSE_FIELDS(sequences, keeping, q, k, v, out, a, b, aLog, dtBias, state, records, capacity, heads, keyHeads, keys,
                  values, scale, faults)

  __device__ int headsPerKey() const { return heads / keyHeads; }

  __device__ Chunks chunksOf(int n) const {
    const Rows rows = sequences.liveRowsOf(n);
    return {rows, keeping.of(sequences, n, rows)};
  }

  // For a whole warp.
  __device__ int64_t chunksBefore(int sequence) const {
    int64_t total = 0;
    for (int first = 0; first < sequence; first += 32) {
      const int n = first + threadIdx.x % 32;
      total += __reduce_add_sync(~0u, n < sequence ? chunksOf(n).count() : 0);
    }
    return total;
  }

  // For a whole warp. There are no rows past the last chunk.
  __device__ Rows rowsOfChunk(int chunk) const {
    for (int first = 0; first < sequences.batch; first += 32) {
      const int n = first + threadIdx.x % 32;
      const Chunks own = n < sequences.batch ? chunksOf(n) : Chunks{};
      const int end = warpRunningSum(own.count());
      if (const uint32_t later = __ballot_sync(~0u, end > chunk)) {
        const int owner = __ffs(later) - 1;
        const Rows rows = own[chunk - (end - own.count())];
        return {__shfl_sync(~0u, rows.first, owner), __shfl_sync(~0u, rows.count, owner)};
      }
      chunk -= __shfl_sync(~0u, end, 31);
    }
    return {};
  }
};

}  // namespace warpfuse::chunked
