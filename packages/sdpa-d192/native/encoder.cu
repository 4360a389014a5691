// Attention for text and vision encoders, on every GPU: a block for 64 queries of one head, with 16 in each warp's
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

template <int Size>
struct Stage {
  // The padding keeps the eight rows that ldmatrix reads in different banks.
  uint16_t keys[kTile][Size + 8], values[kTile][Size + 8];
  bool isKept[kTile];

  __device__ void loadAsync(const Params& p, int tile) {
    const int head = blockIdx.y / p.headsPerKey;
    for (int i = threadIdx.x; i < kTile * Size / 8; i += kThreads) {
      const int row = i / (Size / 8), column = i % (Size / 8) * 8, key = min(tile * kTile + row, p.tokens - 1);
      const bool keeps = tile * kTile + row < p.tokens && (!p.keyMask.data || *p.keyMask.at(key));
      ptx::copyAsync(&keys[row][column], p.k.at(key, head) + column, keeps ? 16 : 0);
      ptx::copyAsync(&values[row][column], p.v.at(key, head) + column, keeps ? 16 : 0);
      if (column == 0) isKept[row] = keeps;
    }
    ptx::commitCopies();
  }
};

template <int Size>
__global__ void __launch_bounds__(kThreads) encoderAttention(const __grid_constant__ Params p) {
  extern __shared__ uint4 memory[];
  auto* stages = reinterpret_cast<Stage<Size>*>(memory);
  const int lane = threadIdx.x % 32, head = blockIdx.y, top = blockIdx.x * kTile + threadIdx.x / 32 * 16 + lane / 4;
  const int rows[] = {min(top, p.tokens - 1), min(top + 8, p.tokens - 1)};
  ptx::enterGrid();

  const int2 ranges[] = {p.rangeOf(rows[0]), p.rangeOf(rows[1])};
  const int endTile = (blockMax(max(ranges[0].y, ranges[1].y)) + kTile - 1) / kTile;
  __syncthreads();
  const int firstTile = (p.tokens - blockMax(p.tokens - min(ranges[0].x, ranges[1].x))) / kTile;
  if (firstTile < endTile) stages[firstTile % 2].loadAsync(p, firstTile);
  uint32_t queries[Size / 16][4];
#pragma unroll
  for (int i = 0; i < Size / 4; ++i)
    queries[i / 4][i % 4] = reinterpret_cast<const uint32_t*>(p.q.at(rows[i % 2], head))[i / 2 * 4 + lane % 4];

  Softmax<bfloat16> softmax;
  float outputs[Size / 2] = {};
  for (int tile = firstTile; tile < endTile; ++tile) {
    const Stage<Size>& stage = stages[tile % 2];
    ptx::waitForCopies<0>();
    __syncthreads();
    if (tile + 1 < endTile) stages[1 - tile % 2].loadAsync(p, tile + 1);

    float scores[kTile / 2] = {};
#pragma unroll
    for (int step = 0; step < Size / 16; ++step)
      addScores<bfloat16>(scores, queries[step], 2 * step,
                          [&](int key, int piece) { return &stage.keys[key][8 * piece]; });
#pragma unroll
    for (int i = 0; i < kTile / 2; ++i) {
      const int own = i / 4 * 8 + lane % 4 * 2 + i % 2, key = tile * kTile + own, half = i / 2 % 2;
      const bool isSeen = stage.isKept[own] && key >= ranges[half].x && key < ranges[half].y;
      const float bias = isSeen && p.bias.data ? p.bias.at(head)[key - rows[half] + p.tokens - 1] : 0;
      scores[i] = isSeen ? fmaf(scores[i], p.scale, bias) : -INFINITY;
    }
    addValues(outputs, scores, softmax, kLog2E, [&](int key, int piece) { return &stage.values[key][8 * piece]; });
  }

#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float sum = warpSum<4>(softmax.sum[half]), factor = sum == 0 ? 0 : 1 / sum;
    if (top + 8 * half >= p.tokens) continue;
    auto* pairs = reinterpret_cast<uint32_t*>(p.out.at(rows[half], head)) + lane % 4;
#pragma unroll
    for (int i = 0; i < Size / 8; ++i)
      pairs[4 * i] = packPair<bfloat16>(outputs[4 * i + 2 * half] * factor, outputs[4 * i + 2 * half + 1] * factor);
  }
}

template <int Size>
void addSize() {
  addKernel("encoder." + std::to_string(Size), encoderAttention<Size>, {kThreads, 2 * sizeof(Stage<Size>)});
}

WARPFUSE_KERNELS() { addSize<64>(), addSize<80>(), addSize<128>(); }

}  // namespace
}  // namespace warpfuse
