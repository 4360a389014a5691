// Portable paged attention over a 16-bit cache. A tile arrives through cp.async while the one before is multiplied.
#include "portable_block.cuh"

namespace warpfuse {
namespace {

using Cache = View<const uint16_t, 4>;  // [pages, rows, heads, columns]

struct Params {
  Cache k, v;
  Problem problem;
  WARPFUSE_FIELDS(k, v, problem)
};

template <int HeadSize>
struct Stage {
  Tile<kTileKeys, HeadSize> keys, values;

  // Rows past the sequence's end are zero, so nothing there is ever read.
  __device__ void loadAsync(const Params& p, const Work& work, int tile) {
    constexpr int kRowPieces = HeadSize / 8;
    const int piece = threadIdx.x % kRowPieces;
#pragma unroll 1
    for (int run = 0; run < kTileKeys; run += kRunKeys) {
      const int key = tile * kTileKeys + run, page = p.problem.batch.pageOf(work, key);
      const int rows = page < 0 ? 0 : work.keys - key, top = p.problem.batch.rowInPage(key);
#pragma unroll 2
      for (int row = threadIdx.x / kRowPieces; row < kRunKeys; row += kThreads / kRowPieces) {
        auto copy = [&](uint8_t* target, const Cache& cache) {
          const uint16_t* source = row < rows ? cache.at(page, top + row, work.keyHead) + 8 * piece : cache.data;
          ptx::copyAsync(target, source, row < rows ? 16 : 0);
        };
        copy(keys.at(run + row, piece), p.k);
        copy(values.at(run + row, piece), p.v);
      }
    }
    ptx::commitCopies();
  }
};

template <int HeadSize>
struct Shared {
  Tile<kTileRows, HeadSize> queries;
  Stage<HeadSize> stages[2];
};

template <class T, int HeadSize>
__device__ void attend(const Params& p, const Work& work, Shared<HeadSize>& shared, Softmax<T>& softmax,
                       float (&outputs)[HeadSize / 2]) {
  const int lane = threadIdx.x % 32, top = threadIdx.x / 32 * 16;
  const Mask mask(p.problem.batch, work, top);
  loadQueriesAsync(p.problem, work, top, shared.queries);
  shared.stages[0].loadAsync(p, work, work.endTile - 1);

  for (int tile = work.endTile - 1, at = 0; tile >= work.firstTile; --tile, at ^= 1) {
    ptx::waitForCopies<0>();
    __syncthreads();
    if (tile > work.firstTile) shared.stages[at ^ 1].loadAsync(p, work, tile - 1);
    if (top >= work.rows) continue;
    Stage<HeadSize>& stage = shared.stages[at];

    float scores[kTileKeys / 2] = {};
#pragma unroll
    for (int piece = 0; piece < HeadSize / 8; piece += 2) {
      uint32_t q[4];
      ptx::loadMatrices(q, shared.queries.at(top + lane % 16, piece + lane / 16));
      addScores<T>(scores, q, piece, [&](int key, int own) { return stage.keys.at(key, own); });
    }
    mask.apply(scores, tile * kTileKeys);
    addValues(outputs, scores, softmax, p.problem.scale,
              [&](int key, int piece) { return stage.values.at(key, piece); });
  }
  __syncthreads();
}

WARPFUSE_KERNELS() {
  forEachHead([]<class T, int HeadSize>(Head<T, HeadSize>, const std::string& name) {
    addPortable<T, HeadSize, Params, Shared<HeadSize>>(name);
  });
}

}  // namespace
}  // namespace warpfuse
