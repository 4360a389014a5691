// Attention for text and vision encoders, on every GPU. A block takes queries of one head, which stay in its warps'
// registers. Tiles of 64 keys arrive through cp.async while the one before is multiplied.
#include <warpfuse/attention/portable.cuh>
#include <warpfuse/block.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/view.cuh>

namespace warpfuse {
namespace {

constexpr int kTile = 64, kThreads = 128;

struct Params {
  View<const uint16_t, 3> q, k, v;  // [tokens, heads, size]
  View<uint16_t, 3> out;
  View<const float, 2> bias;         // [heads, 2 tokens - 1]; this and the next two may be null.
  View<const int32_t, 2> keyRanges;  // [tokens, 2]
  View<const uint8_t, 1> keyMask;
  int32_t tokens, headsPerKey;
  float scale;
  WARPFUSE_FIELDS(q, k, v, out, bias, keyRanges, keyMask, tokens, headsPerKey, scale)

  __device__ int2 rangeOf(int row) const {
    auto bound = [&](int i) { return min(max(*keyRanges.at(row, i), 0), tokens); };
    return keyRanges.data ? int2{bound(0), bound(1)} : int2{0, tokens};
  }
};

// A head of 72 is multiplied as one of 80 whose last columns are zeros.
template <int Size>
constexpr int kPadded = (Size + 15) / 16 * 16;

template <int Size>
struct Stage {
  // Eight more columns keep the eight rows that ldmatrix reads in different banks.
  uint16_t keys[kTile][kPadded<Size> + 8], values[kTile][kPadded<Size> + 8];
  bool isKept[kTile];

  // Two threads for each key.
  __device__ void loadAsync(const Params& p, int tile) {
    const int head = blockIdx.y / p.headsPerKey, row = threadIdx.x / 2, key = min(tile * kTile + row, p.tokens - 1);
    const bool keeps = tile * kTile + row < p.tokens && (!p.keyMask.data || *p.keyMask.at(key));
    const uint16_t *k = p.k.at(key, head), *v = p.v.at(key, head);
#pragma unroll
    for (int step = 0; step < kPadded<Size>; step += 16) {
      const int column = step + threadIdx.x % 2 * 8;
      ptx::copyOrClearAsync(&keys[row][column], k + column, keeps && column < Size);
      ptx::copyOrClearAsync(&values[row][column], v + column, keeps && column < Size);
    }
    if (threadIdx.x % 2 == 0) isKept[row] = keeps;
    ptx::commitCopies();
  }
};

// A warp's 16 queries, of which a thread has `top` and the one 8 below.
template <int Size>
struct Rows {
  uint32_t queries[kPadded<Size> / 16][4] = {};
  Softmax<bfloat16> softmax;
  float outputs[kPadded<Size> / 2] = {};

  __device__ void load(const Params& p, int top) {
#pragma unroll
    for (int i = 0; i < Size / 4; ++i) {
      const auto* pairs = reinterpret_cast<const uint32_t*>(p.q.at(min(top + i % 2 * 8, p.tokens - 1), blockIdx.y));
      queries[i / 4][i % 4] = pairs[i / 2 * 4 + threadIdx.x % 4];
    }
  }

  __device__ void store(const Params& p, int top) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float sum = warpSum<4>(softmax.sum[half]), factor = sum == 0 ? 0 : 1 / sum;
      if (top + 8 * half >= p.tokens) continue;
      auto* pairs = reinterpret_cast<uint32_t*>(p.out.at(top + 8 * half, blockIdx.y)) + threadIdx.x % 4;
#pragma unroll
      for (int i = 0; i < Size / 8; ++i)
        pairs[4 * i] = packPair<bfloat16>(outputs[4 * i + 2 * half] * factor, outputs[4 * i + 2 * half + 1] * factor);
    }
  }
};

// The key, within its tile, of a thread's score `i`.
__device__ int keyOf(int i) { return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }

// With a bias or masks: 16 queries for each warp.
template <int Size>
__global__ void __launch_bounds__(kThreads) maskedAttention(const __grid_constant__ Params p) {
  extern __shared__ uint4 memory[];
  auto* stages = reinterpret_cast<Stage<Size>*>(memory);
  const int head = blockIdx.y, top = blockIdx.x * kTile + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
  const int rows[] = {min(top, p.tokens - 1), min(top + 8, p.tokens - 1)};
  ptx::enterGrid();

  const int2 ranges[] = {p.rangeOf(rows[0]), p.rangeOf(rows[1])};
  const int endTile = (blockMax(max(ranges[0].y, ranges[1].y)) + kTile - 1) / kTile;
  __syncthreads();
  const int firstTile = (p.tokens - blockMax(p.tokens - min(ranges[0].x, ranges[1].x))) / kTile;
  if (firstTile < endTile) stages[firstTile % 2].loadAsync(p, firstTile);
  Rows<Size> own;
  own.load(p, top);

  for (int tile = firstTile; tile < endTile; ++tile) {
    const Stage<Size>& stage = stages[tile % 2];
    ptx::waitForCopies<0>();
    __syncthreads();
    if (tile + 1 < endTile) stages[1 - tile % 2].loadAsync(p, tile + 1);

    float scores[kTile / 2] = {};
#pragma unroll
    for (int step = 0; step < kPadded<Size> / 16; ++step)
      addScores<bfloat16>(scores, own.queries[step], 2 * step,
                          [&](int key, int piece) { return &stage.keys[key][8 * piece]; });
#pragma unroll
    for (int i = 0; i < kTile / 2; ++i) {
      const int key = tile * kTile + keyOf(i), half = i / 2 % 2;
      const bool isSeen = stage.isKept[keyOf(i)] && key >= ranges[half].x && key < ranges[half].y;
      const float bias = isSeen && p.bias.data ? p.bias.at(head)[key - rows[half] + p.tokens - 1] : 0;
      scores[i] = isSeen ? fmaf(scores[i], p.scale, bias) : -INFINITY;
    }
    addValues(own.outputs, scores, own.softmax, kLog2E,
              [&](int key, int piece) { return &stage.values[key][8 * piece]; });
  }
  own.store(p, top);
}

// Every query sees every key, with a positive scale. A warp has two groups of 16 queries, which share each read of
// shared memory: with one, those reads take longer than the products.
template <int Size>
__global__ void __launch_bounds__(kThreads, 2) wholeAttention(const __grid_constant__ Params p) {
  constexpr int kGroups = 2;
  extern __shared__ uint4 memory[];
  auto* stages = reinterpret_cast<Stage<Size>*>(memory);
  const int top = (blockIdx.x * kTile + threadIdx.x / 32 * 16) * kGroups + threadIdx.x % 32 / 4;
  const int tiles = (p.tokens + kTile - 1) / kTile;
  const float scale = p.scale * kLog2E;
  ptx::enterGrid();

  stages[0].loadAsync(p, 0);
  Rows<Size> own[kGroups];
#pragma unroll
  for (int g = 0; g < kGroups; ++g) own[g].load(p, top + 16 * g);

  for (int tile = 0; tile < tiles; ++tile) {
    const Stage<Size>& stage = stages[tile % 2];
    ptx::waitForCopies<0>();
    __syncthreads();
    if (tile + 1 < tiles) stages[1 - tile % 2].loadAsync(p, tile + 1);

    float scores[kGroups][kTile / 2] = {};
#pragma unroll
    for (int step = 0; step < kPadded<Size> / 16; ++step) {
      forEachKeyOperand<kTile>(
          2 * step, [&](int key, int piece) { return &stage.keys[key][8 * piece]; },
          [&](int key, const auto& k) {
            for (int g = 0; g < kGroups; ++g) ptx::multiplyTwo<bfloat16>(scores[g] + key / 2, own[g].queries[step], k);
          });
    }
    if (const int keys = p.tokens - tile * kTile; keys < kTile) {
#pragma unroll
      for (int i = 0; i < kGroups * kTile / 2; ++i)
        if (keyOf(i / kGroups) >= keys) scores[i % kGroups][i / kGroups] = -INFINITY;
    }
    // The softmax's branches come first, so that its exponentials can be scheduled among the products.
#pragma unroll
    for (int g = 0; g < kGroups; ++g) {
      own[g].softmax.moveBases(scores[g], scale);
      own[g].softmax.rescale(own[g].outputs);
    }
    uint32_t weights[kGroups][kTile / 4];
#pragma unroll
    for (int g = 0; g < kGroups; ++g) {
      own[g].softmax.weigh(scores[g], scale);
      Softmax<bfloat16>::round(weights[g], scores[g]);
    }
    forEachValueOperand<kTile, kPadded<Size>>([&](int key, int piece) { return &stage.values[key][8 * piece]; },
                                              [&](int key, int column, const auto& v) {
                                                for (int g = 0; g < kGroups; ++g)
                                                  ptx::multiplyTwo<bfloat16>(own[g].outputs + column / 2,
                                                                             weights[g] + key / 4, v);
                                              });
  }
#pragma unroll
  for (int g = 0; g < kGroups; ++g) own[g].store(p, top + 16 * g);
}

template <int Size>
void addSize() {
  const std::string name = "encoder." + std::to_string(Size);
  addKernel(name, maskedAttention<Size>, {kThreads, 2 * sizeof(Stage<Size>)});
  if constexpr (Size <= 80) addKernel(name + ".whole", wholeAttention<Size>, {kThreads, 2 * sizeof(Stage<Size>)});
}

WARPFUSE_KERNELS() { addSize<64>(), addSize<72>(), addSize<80>(), addSize<128>(); }

}  // namespace
}  // namespace warpfuse
