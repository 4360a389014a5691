// Portable attention: a block of four warps for each row tile. With 32 rows to a warp, every key and value that is read
// from shared memory serves two products, and two blocks share an SM, so that one's softmax lies under the other's
// products. A tile's values arrive through cp.async during its scores, and the next keys during its values.
#include <warpfuse/attention/portable.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "store_rows.cuh"

namespace warpfuse {
namespace {

constexpr int kTileKeys = 64, kThreads = 128;
constexpr int kGroups = 2;  // Of 16 rows, in a warp.

using Operand = View<const uint16_t, 4>;  // [batch, rows, heads, columns]

struct Params {
  Operand q, k, kTail, v;  // `kTail` is the key's columns from 128 on, which may be a tensor of one head.
  Problem problem;
  bool isTailShared;
  WARPFUSE_FIELDS(q, k, kTail, v, problem, isTailShared)
};

template <int Rows, int Columns>
struct Tile {
  // The padding keeps the eight rows that ldmatrix reads in different banks. A swizzle would cost nine more registers.
  uint4 pieces[Rows][Columns / 8 + 1];

  // From row `from` of a sequence; `first` is the thread's piece of its row 0. Rows past its end are zero, and are
  // never read.
  template <int From = 0, int To = Columns>
  __device__ void loadAsync(const uint16_t* first, int64_t rowStride, int from, int length) {
    const uint32_t row = threadIdx.x / 8, piece = threadIdx.x % 8;
    const uint16_t* source = first + (from + row) * rowStride;
#pragma unroll
    for (int top = 0; top < Rows; top += kThreads / 8, source += kThreads / 8 * rowStride) {
#pragma unroll
      for (int column = From; column < To; column += 64)
        ptx::copyOrClearAsync(&pieces[top + row][column / 8 + piece], source + column - From,
                              top < length - from - int(row));
    }
  }
};

template <int HeadSize>
struct Shared {
  Tile<kTileRows, HeadSize> queries;
  Tile<kTileKeys, HeadSize> keys;
  Tile<kTileKeys, kValueSize> values;

  // Not in registers, which the loop needs.
  Work work;
  float scale;
  struct Pieces {
    const uint16_t *q, *k, *kTail, *v;
  } firstRows[8];

  __device__ void initialize(const Params& p) {
    if (threadIdx.x >= 8) return;
    const Work own = p.problem.workAt<kTileKeys>(blockIdx.x);
    auto pieceOf = [&](const Operand& of, int row, int head) { return of.at(own.batch, row, head) + 8 * threadIdx.x; };
    firstRows[threadIdx.x] = {pieceOf(p.q, own.firstRow, own.head), pieceOf(p.k, own.keys.first, own.keyHead),
                              pieceOf(p.kTail, own.keys.first, p.isTailShared ? 0 : own.keyHead),
                              pieceOf(p.v, own.keys.first, own.keyHead)};
    if (threadIdx.x == 0) work = own, scale = p.problem.scoreScale();
  }

  __device__ const Pieces& first() const { return firstRows[threadIdx.x % 8]; }
};

template <class T, int HeadSize>
class Warp {
  using Scores = float[kGroups][kTileKeys / 2];

 public:
  __device__ Warp(const Params& p, Shared<HeadSize>& shared) : p_(p), shared_(shared), work_(shared.work) {}

  __device__ void attend() {
    shared_.queries.loadAsync(shared_.first().q, p_.q.strides[1], 0, work_.liveRows);
    loadKeys(work_.endTile - 1);
    for (int tile = work_.endTile - 1; tile >= work_.firstTile; --tile) {
      const int firstKey = tile * kTileKeys;
      const bool sees = uniform(top() < work_.liveRows &&
                                !(maskOf(0).hidesAll(firstKey, kTileKeys) && maskOf(1).hidesAll(firstKey, kTileKeys)));
      Scores scores;
      meet();
      shared_.values.loadAsync(shared_.first().v, p_.v.strides[1], firstKey, work_.keys.length);
      if (sees) score(scores), moveBases(scores, firstKey);
      meet();
      if (tile > work_.firstTile) loadKeys(tile - 1);
      if (sees) accumulate(scores);
    }
  }

  // The rows leave through the warp's own queries.
  __device__ void store() {
#pragma unroll
    for (int i = 0; i < kGroups; ++i)
      storeRows(p_.problem, work_, top() + 16 * i, softmax_[i], outputs_[i],
                reinterpret_cast<uint8_t*>(shared_.queries.pieces[top()]));
  }

 private:
  static __device__ int lane() { return threadIdx.x % 32; }
  static __device__ int top() { return threadIdx.x / 32 * 16 * kGroups; }

  __device__ Mask maskOf(int group) const { return Mask(p_.problem, work_, top() + 16 * group); }

  // After it, what was last asked for has landed, and what was last read is free.
  static __device__ void meet() {
    ptx::commitCopies();
    ptx::waitForCopies<0>();
    __syncthreads();
  }

  __device__ void loadKeys(int tile) {
    shared_.keys.template loadAsync<0, 128>(shared_.first().k, p_.k.strides[1], tile * kTileKeys, work_.keys.length);
    shared_.keys.template loadAsync<128>(shared_.first().kTail, p_.kTail.strides[1], tile * kTileKeys,
                                         work_.keys.length);
  }

  __device__ void score(Scores& scores) {
#pragma unroll
    for (int i = 0; i < kGroups * kTileKeys / 2; ++i) scores[i % kGroups][i / kGroups] = 0;
#pragma unroll
    for (int piece = 0; piece < HeadSize / 8; piece += 2) {
      uint32_t q[kGroups][4];
      for (int i = 0; i < kGroups; ++i)
        ptx::loadMatrices(q[i], &shared_.queries.pieces[top() + 16 * i + lane() % 16][piece + lane() / 16]);
      forEachKeyOperand<kTileKeys>(
          piece, [&](int key, int own) { return &shared_.keys.pieces[key][own]; },
          [&](int key, const auto& k) {
            for (int i = 0; i < kGroups; ++i) ptx::multiplyTwo<T>(scores[i] + key / 2, q[i], k);
          });
    }
  }

  // The softmax's branches, while the values land. Its exponentials can then be scheduled among their products.
  __device__ void moveBases(Scores& scores, int firstKey) {
#pragma unroll
    for (int i = 0; i < kGroups; ++i) {
      const Mask mask = maskOf(i);
      if (uniform(mask.hidesAny(firstKey, kTileKeys))) mask.apply(scores[i], firstKey);
      softmax_[i].moveBases(scores[i], shared_.scale);
      softmax_[i].rescale(outputs_[i]);
    }
  }

  __device__ void accumulate(Scores& scores) {
    uint32_t weights[kGroups][kTileKeys / 4];
#pragma unroll
    for (int i = 0; i < kGroups; ++i) {
      softmax_[i].weigh(scores[i], shared_.scale);
      Softmax<T>::round(weights[i], scores[i]);
      asm volatile("" : "+f"(softmax_[i].sum[0]), "+f"(softmax_[i].sum[1]));  // Or the sums would be added up last.
    }
    auto valueAt = [&](int key, int piece) { return &shared_.values.pieces[key][piece]; };
    forEachValueOperand<kTileKeys, kValueSize>(valueAt, [&](int key, int column, const auto& v) {
      for (int i = 0; i < kGroups; ++i) ptx::multiplyTwo<T>(outputs_[i] + column / 2, weights[i] + key / 4, v);
    });
  }

  const Params& p_;
  Shared<HeadSize>& shared_;
  const Work& work_;
  Softmax<T> softmax_[kGroups];
  Outputs outputs_[kGroups] = {};
};

template <class T, int HeadSize>
__global__ void __launch_bounds__(kThreads, 2) portableAttention(const __grid_constant__ Params p) {
  extern __shared__ __align__(128) uint8_t memory[];
  auto& shared = *reinterpret_cast<Shared<HeadSize>*>(memory);
  ptx::enterGrid();
  shared.initialize(p);
  __syncthreads();
  Warp<T, HeadSize> warp(p, shared);
  if (shared.work.firstTile < shared.work.endTile) warp.attend();
  warp.store();
}

template <class T>
void addDType(const std::string& name) {
  addKernel("portable." + name + ".192", portableAttention<T, 192>, {kThreads, sizeof(Shared<192>)});
  addKernel("portable." + name + ".128", portableAttention<T, 128>, {kThreads, sizeof(Shared<128>)});
}

WARPFUSE_KERNELS() {
  addDType<bfloat16>("bfloat16");
  addDType<float16>("float16");
}

}  // namespace
}  // namespace warpfuse
