// Portable paged attention over an FP8 cache. The four warps widen a tile together, and multiply it while the codes of
// the next two arrive.
#include "fp8_rows.cuh"
#include "portable_block.cuh"

namespace warpfuse {
namespace {

constexpr int kWarps = kThreads / 32, kWarpKeys = kTileKeys / kWarps, kAhead = 2;

template <int HeadSize>
struct Shared {
  struct Codes {
    Fp8Rows<kWarpKeys, HeadSize> keys, values;
  };

  Tile<kTileRows, HeadSize> queries;
  Tile<kTileKeys, HeadSize> keys, values;
  Codes codes[kWarps][kAhead];
};

// Adds what warps 2 and 3 have summed to the same rows in warps 0 and 1. It overwrites the block's tiles.
template <class T, int Count>
__device__ void joinHalves(float* shared, Softmax<T>& softmax, float (&outputs)[Count]) {
  auto place = [&](int i) -> float& { return shared[64 * i + threadIdx.x % 64]; };
  if (threadIdx.x >= 64) {
#pragma unroll
    for (int i = 0; i < Count; ++i) place(i) = outputs[i];
    for (int half = 0; half < 2; ++half) {
      place(Count + half) = softmax.base[half];
      place(Count + 2 + half) = softmax.sum[half];
    }
  }
  __syncthreads();
  if (threadIdx.x < 64) {
    float own[2], theirs[2];
    for (int half = 0; half < 2; ++half) {
      const float most = fmaxf(softmax.base[half], place(Count + half)), base = most == -INFINITY ? 0 : most;
      own[half] = ptx::exp2Approximate(softmax.base[half] - base);
      theirs[half] = ptx::exp2Approximate(place(Count + half) - base);
      softmax.base[half] = most;
      softmax.sum[half] = fmaf(softmax.sum[half], own[half], place(Count + 2 + half) * theirs[half]);
    }
#pragma unroll
    for (int i = 0; i < Count; ++i) outputs[i] = fmaf(outputs[i], own[i / 2 % 2], place(i) * theirs[i / 2 % 2]);
  }
  __syncthreads();
}

// A warp multiplies `Keys` of each tile. With half of them, two warps share each 16 rows, of which there are at
// most 32.
template <int Keys, class T, int HeadSize>
__device__ void attendTo(const Fp8Params& p, const Work& work, Shared<HeadSize>& shared, Softmax<T>& softmax,
                         float (&outputs)[HeadSize / 2]) {
  constexpr bool kIsHalved = Keys < kTileKeys;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int top = 16 * (kIsHalved ? warp % 2 : warp), first = kIsHalved ? warp / 2 * Keys : 0;
  const Mask mask(p.problem.batch, work, top);
  auto codesOf = [&](uint32_t tile) -> auto& { return shared.codes[warp][tile % kAhead]; };
  // Each call commits one group, even an empty one, so that the next tile's is always the oldest of `kAhead`.
  auto loadAsync = [&](int tile) {
    if (tile >= work.firstTile) {
      const int key = tile * kTileKeys + warp * kWarpKeys;
      codesOf(tile).keys.loadAsync(p.k, p.k.locate(p.problem.batch, work, key));
      codesOf(tile).values.loadAsync(p.v, p.v.locate(p.problem.batch, work, key));
    }
    ptx::commitCopies();
  };
  loadQueriesAsync(p.problem, work, 16 * warp, shared.queries);
#pragma unroll 1
  for (int i = 1; i <= kAhead; ++i) loadAsync(work.endTile - i);

#pragma unroll 1
  for (int tile = work.endTile - 1; tile >= work.firstTile; --tile) {
    ptx::waitForCopies<kAhead - 1>();
    codesOf(tile).keys.template widen<T>(shared.keys, warp * kWarpKeys);
    codesOf(tile).values.template widen<T>(shared.values, warp * kWarpKeys);
    loadAsync(tile - kAhead);
    __syncthreads();
    if (top < work.rows) {
      // Eight rows are a whole number of swizzles, so `first` only moves the address.
      const int offset = first / 8 * shared.keys.kGroupBytes;
      float scores[Keys / 2] = {};
#pragma unroll
      for (int piece = 0; piece < HeadSize / 8; piece += 2) {
        uint32_t q[4];
        ptx::loadMatrices(q, shared.queries.at(top + lane % 16, piece + lane / 16));
        addScores<T>(scores, q, piece, [&](int key, int at) { return shared.keys.at(key, at) + offset; });
      }
      mask.apply(scores, tile * kTileKeys + first);
      addValues(outputs, scores, softmax, p.problem.scale,
                [&](int key, int at) { return shared.values.at(key, at) + offset; });
    }
    __syncthreads();
  }
  if constexpr (kIsHalved) {
    static_assert(64 * (HeadSize / 2 + 4) * sizeof(float) <= sizeof shared.queries + sizeof shared.keys);
    joinHalves(reinterpret_cast<float*>(&shared), softmax, outputs);
  }
}

// Decoding has rows for only one or two warps, whose tensor cores would be slower than memory, so its keys are halved.
template <class T, int HeadSize>
__device__ void attend(const Fp8Params& p, const Work& work, Shared<HeadSize>& shared, Softmax<T>& softmax,
                       float (&outputs)[HeadSize / 2]) {
  if (work.rows <= kTileRows / 2) {
    attendTo<kTileKeys / 2>(p, work, shared, softmax, outputs);
  } else {
    attendTo<kTileKeys>(p, work, shared, softmax, outputs);
  }
}

WARPFUSE_KERNELS() {
  forEachHead([]<class T, int HeadSize>(Head<T, HeadSize>, const std::string& name) {
    addPortable<T, HeadSize, Fp8Params, Shared<HeadSize>>(name + ".fp8");
  });
}

}  // namespace
}  // namespace warpfuse
