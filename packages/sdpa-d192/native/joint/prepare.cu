// From the projections' results to 8-bit codes in one pass. Two changes that leave the softmax as it is come before the
// rounding: the keys lose their mean, and a Hadamard matrix spreads outlying channels of queries and keys over all.
#include <warpfuse/block.cuh>
#include <warpfuse/e4m3.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/math.cuh>

#include "../value_tile.cuh"
#include "codes.cuh"
#include "heads.cuh"

namespace warpfuse::joint {
namespace {

constexpr int kThreads = kValueTileThreads, kRowsAtOnce = kThreads / kHeadLanes, kPasses = kTileKeys / kRowsAtOnce;
constexpr int kSampledKeys = 64, kSamplingThreads = kSampledKeys * kHeadLanes;

struct Params {
  Heads heads;
  View<const uint16_t, 4> v;
  View<float, 2> means;  // [batch * heads, 128], with each lane's sixteen columns together.
  Codes codes;
  float scale;  // Times log2(e).
  WARPFUSE_FIELDS(heads, v, means, codes, scale)
};

// Any vector may be taken from all keys, so the mean of a sample serves, and no pass over the rest is needed.
template <class T>
__global__ void __launch_bounds__(kSamplingThreads) sampleKeys(const __grid_constant__ Params p) {
  __shared__ Sixteen ofWarps[kSamplingThreads / 32][kHeadLanes];
  const int token = (2 * (threadIdx.x / kHeadLanes) + 1) * p.heads.tokens / (2 * kSampledKeys);
  ptx::enterGrid();
  Sixteen key =
      p.heads.turned<T>(kKey, token, p.heads.load(kKey, blockIdx.y, token, blockIdx.x), p.heads.anglesOf(token));
  for (float& it : key.x) it = warpSum<32 / kHeadLanes, kHeadLanes>(it);
  if (threadIdx.x % 32 < kHeadLanes) ofWarps[threadIdx.x / 32][threadIdx.x % 32] = key;
  __syncthreads();
  if (threadIdx.x >= 128) return;
  float sum = 0;
  for (const auto& lanes : ofWarps) sum += lanes[threadIdx.x / 16].x[threadIdx.x % 16];
  p.means.at(blockIdx.y * gridDim.x + blockIdx.x)[threadIdx.x] = sum / kSampledKeys;
}

// Products of two heads come out 128 times as large.
__device__ void spread(Sixteen& head) {
#pragma unroll
  for (int apart = 1; apart < 16; apart *= 2) {
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      if (i & apart) continue;
      const float first = head.x[i], second = head.x[i + apart];
      head.x[i] = first + second, head.x[i + apart] = first - second;
    }
  }
#pragma unroll
  for (int apart = 1; apart < kHeadLanes; apart *= 2) {
    const float sign = threadIdx.x & apart ? -1 : 1;
    for (float& it : head.x) it = fmaf(it, sign, __shfl_xor_sync(~0u, it, apart));
  }
}

// Gives the scale. A head with Inf or NaN makes that NaN, so its codes do not matter.
__device__ float storeCodes(const Sixteen& head, uint32_t largest, int8_t* row) {
  const float most = __uint_as_float(largest), factor = 127 * ptx::reciprocalApproximate(fmaxf(most, 0x1p-100f));
  // Adding 1.5 * 2^23 rounds, and leaves the code in the low byte.
  auto code = [&](int i) { return __float_as_uint(fmaf(head.x[i], factor, 0x1.8p23f)); };
  auto four = [&](int i) {
    return __byte_perm(__byte_perm(code(i), code(i + 1), 0x40), __byte_perm(code(i + 2), code(i + 3), 0x40), 0x5410);
  };
  reinterpret_cast<uint4*>(row)[threadIdx.x % kHeadLanes] = {four(0), four(4), four(8), four(12)};
  return isfinite(most) ? most * (1 / 127.0f) : NAN;
}

// A block has one tile of one head.
template <class T>
struct Tile {
  const Params& p;
  const int head = blockIdx.x, index = blockIdx.y, batch = blockIdx.z / 2, column = batch * gridDim.x + head;

  __device__ int8_t* rowAt(int row) const {
    return p.codes.tiles.at(column, index * (kTileKeys + kValueRows)) + 128 * row;
  }

  // Each query has a scale, and the tile's keys share one. Keys past the end repeat the last.
  __device__ void writeQueriesAndKeys() const {
    const int first = threadIdx.x % kHeadLanes * 16, row = threadIdx.x / kHeadLanes;
    auto tokenOf = [&](int pass) { return min(index * kTileKeys + pass * kRowsAtOnce + row, p.heads.tokens - 1); };
    StoredHead stored[kPasses][2];
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      for (Side side : {kQuery, kKey}) stored[pass][side] = p.heads.load(side, batch, tokenOf(pass), head);
    }
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int token = tokenOf(pass), own = p.heads.rowOf(kQuery, token);
      Sixteen query = p.heads.turned<T>(kQuery, token, stored[pass][kQuery], p.heads.anglesOf(token));
      spread(query);
      const uint32_t ownLargest = warpMax<kHeadLanes>(query.largest());
      if (p.heads.has(kQuery, token)) {
        const float scale = storeCodes(query, ownLargest, p.codes.queries.at(column) + 128 * own);
        if (first == 0) p.codes.queryScales.at(column)[own] = scale * p.scale * (1 / 128.0f);
      }
    }
    Sixteen keys[kPasses];
    uint32_t largest = 0;
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      keys[pass] = p.heads.turned<T>(kKey, tokenOf(pass), stored[pass][kKey], p.heads.anglesOf(tokenOf(pass)));
      const auto mean = reinterpret_cast<const float4*>(p.means.at(column) + first);
      const float4 means[] = {mean[0], mean[1], mean[2], mean[3]};
      for (int i = 0; i < 16; ++i) keys[pass].x[i] -= (&means[i / 4].x)[i % 4];
      spread(keys[pass]);
      largest = max(largest, keys[pass].largest());
    }
    largest = blockMax(largest);
    float scale;
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) scale = storeCodes(keys[pass], largest, rowAt(pass * kRowsAtOnce + row));
    if (threadIdx.x == 0) p.codes.tileScales.at(column, index)[0] = scale;
  }

  __device__ void writeValues() const {
    constexpr uint32_t kOne = 0x38;
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, top = index * kTileKeys + 16 * warp;
    const auto* own = reinterpret_cast<const uint2*>(p.v.at(batch, 0, head)) + lane;
    uint2 stored[16];
    uint32_t words[16], ones[16], largest = 0;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      ones[i] = top + i < p.heads.tokens ? kOne : 0;
      stored[i] = ones[i] ? own[(top + i) * (p.v.strides[1] / 4)] : uint2{};
    }
#pragma unroll
    for (const uint2& it : stored) largest = __vimax3_u16x2(largest, it.x & 0x7fff7fff, it.y & 0x7fff7fff);
    const float2 both = unpackPair<T>(largest);
    const Fp8Scale scale(blockMax(max(magnitudeBits(both.x), magnitudeBits(both.y))));
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const float2 low = unpackPair<T>(stored[i].x), high = unpackPair<T>(stored[i].y);
      words[i] = scale.pack({low.x, low.y, high.x, high.y});
    }
    storeValueTile(words, rowAt(kTileKeys));
    if (lane < kValueRows - kValueSize)
      reinterpret_cast<uint4*>(rowAt(kTileKeys + kValueSize + lane))[warp] = inSoftmaxOrder(ones, 0);
    if (threadIdx.x == 0) p.codes.tileScales.at(column, index)[1] = scale.stored();
  }
};

template <class T>
__global__ void __launch_bounds__(kThreads, 2) writeCodes(const __grid_constant__ Params p) {
  const Tile<T> tile{p};
  ptx::enterGrid();
  blockIdx.z % 2 ? tile.writeValues() : tile.writeQueriesAndKeys();
}

template <class T>
void addDType(const std::string& name) {
  addKernel("joint.sample." + name, sampleKeys<T>, {kSamplingThreads});
  addKernel("joint.codes." + name, writeCodes<T>, {kThreads});
}

WARPFUSE_KERNELS() {
  addDType<bfloat16>("bfloat16");
  addDType<float16>("float16");
}

}  // namespace
}  // namespace warpfuse::joint
