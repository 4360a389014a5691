// RMS norm and half-split RoPE of q and k, and the append of k and v to a paged cache. A team of size / 8 lanes takes
// `kHeads` heads of one token and one kind. A warp may hold teams of several kinds, so all of them run every shuffle.
#include <warpfuse/e4m3.cuh>
#include <warpfuse/fault.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "eight.cuh"

namespace warpfuse {
namespace {

constexpr int kThreads = 128;
enum Kind { kQuery, kKey, kValue };

struct Params {
  View<const uint16_t, 3> sources[3];  // By kind: [tokens, heads, size]
  FloatView<1> norms[3];               // By kind; each may be null.
  View<uint16_t, 4> caches[2];         // Keys and values: [pages, pageSize, heads, size]
  View<uint16_t, 3> out;
  const float* frequencies;
  View<const int32_t, 1> positions, cacheRows;
  Divisor teams, pageSize;  // Teams for each token.
  int64_t cacheSize;
  int32_t tokens, queryHeads, keyHeads, size, pairs;
  bool hasAlignedCaches;
  float eps, weightOffset, gain;
  FaultFlag pastEnd;
  View<uint8_t, 4> codes[2];       // With FP8, in place of `caches`.
  View<float, 3> scales[2];        // [pages, pageSize, heads]
  View<const int32_t, 2> offsets;  // [tokens, 2]; may be null.
  int32_t sectionEnds[2];  // Below these, the pairs 3 i + 1 add the first offset, and the pairs 3 i + 2 the second.
  WARPFUSE_FIELDS(sources, norms, caches, out, frequencies, positions, cacheRows, teams, pageSize, cacheSize, tokens,
                  queryHeads, keyHeads, size, pairs, hasAlignedCaches, eps, weightOffset, gain, pastEnd, codes, scales,
                  offsets, sectionEnds)
};

// The same angle within half a turn of zero, where the hardware's sine and cosine are good to 2^-21. With 2 pi in two
// parts, the first step is exact.
__device__ float reduced(float angle) {
  const float turns = rintf(angle * 0.15915494f);
  return fmaf(turns, 1.7484556e-7f, fmaf(turns, -6.2831855f, angle));
}

__device__ Eight fromLane(const Eight& values, int lane) {
  return each([&](float it) { return __shfl_sync(~0u, it, lane); }, values);
}

__device__ void storeStrided(uint16_t* first, int64_t stride, uint4 packed) {
  const uint32_t words[] = {packed.x, packed.y, packed.z, packed.w};
#pragma unroll
  for (int i = 0; i < 8; ++i) first[i * stride] = words[i / 2] >> i % 2 * 16;
}

__device__ void storeCodes(uint8_t* first, int64_t stride, bool isAligned, const Eight& values, const Fp8Scale& scale) {
  const float* x = values.x;
  const uint2 codes{scale.pack({x[0], x[1], x[2], x[3]}), scale.pack({x[4], x[5], x[6], x[7]})};
  if (isAligned) {
    *reinterpret_cast<uint2*>(first) = codes;
  } else {
#pragma unroll
    for (int i = 0; i < 8; ++i) first[i * stride] = (i < 4 ? codes.x : codes.y) >> i % 4 * 8;
  }
}

// The largest `magnitudeBits` of a head, which lies in `lanes` neighbouring lanes. The whole warp must call it.
__device__ uint32_t largestOfHead(const Eight& values, int lanes) {
  uint32_t largest = 0;
  for (float it : values.x) largest = max(largest, magnitudeBits(it));
#pragma unroll
  for (int apart = 1; apart < 32; apart *= 2) {
    const uint32_t other = __shfl_xor_sync(~0u, largest, apart);
    if (apart < lanes) largest = max(largest, other);
  }
  return largest;
}

template <class T, int kHeads, bool kHasGain, bool kIsFp8 = false>
__global__ void __launch_bounds__(kThreads) ropeAppend(const __grid_constant__ Params p) {
  const int lanes = p.size / 8, column = 8 * (threadIdx.x & (lanes - 1));
  const auto [token, team] = p.teams.divide((int64_t(blockIdx.x) * kThreads + threadIdx.x) >> (__ffs(lanes) - 1));
  const int queryTeams = (p.queryHeads + kHeads - 1) / kHeads, keyTeams = (p.keyHeads + kHeads - 1) / kHeads;
  const Kind kind = team < queryTeams ? kQuery : team < queryTeams + keyTeams ? kKey : kValue;
  const int firstHead = kHeads * (team - (kind > kQuery) * queryTeams - (kind > kKey) * keyTeams);
  const int heads = token >= p.tokens ? 0 : (kind == kQuery ? p.queryHeads : p.keyHeads) - firstHead;
  const bool isTurned = kind != kValue && column < 2 * p.pairs, isSecond = column >= p.pairs;
  const FloatView<1>& norm = p.norms[kind];
  ptx::enterGrid();

  uint4 loaded[kHeads] = {};
  RawEight weight, frequencies;
  int position = 0, cacheRow = -1;
#pragma unroll
  for (int i = 0; i < kHeads; ++i) {
    if (i < heads) loaded[i] = loadVector(p.sources[kind].at(token, firstHead + i) + column);
  }
  if (heads > 0) position = *p.positions.at(token), cacheRow = *p.cacheRows.at(token);
  if (norm.data) weight.load(norm, column);
  if (isTurned) {
    const float* first = p.frequencies + column - isSecond * p.pairs;
    frequencies = {loadVector(first), loadVector(first + 4)};
  }

  Eight places;
  for (float& it : places.x) it = position;
  if (p.offsets.data && heads > 0) {
    const int down = *p.offsets.at(token, 0), across = *p.offsets.at(token, 1);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int pair = column - isSecond * p.pairs + i;
      if (pair % 3 == 1 && pair < p.sectionEnds[0]) places.x[i] = position + down;
      if (pair % 3 == 2 && pair < p.sectionEnds[1]) places.x[i] = position + across;
    }
  }
  const Eight angles = each([](float place, float it) { return reduced(__fmul_rn(place, it)); }, places,
                            frequencies.widen(DType::Float32));
  auto gained = [&](float it) { return kHasGain ? it * p.gain : it; };
  const Eight cos = each([&](float it) { return gained(__cosf(it)); }, angles);
  const Eight sin = each([&](float it) { return gained(__sinf(isSecond ? it : -it)); }, angles);
  const Eight gains = each([&](float it) { return p.weightOffset + it; }, weight.widen(norm.dtype));
  const int partner = int(threadIdx.x % 32) + (isSecond ? -p.pairs : p.pairs) / 8;
  const bool isCached = cacheRow >= 0 && cacheRow < p.cacheSize;
  p.pastEnd.raiseIf(cacheRow >= p.cacheSize);
  const auto [page, offset] = p.pageSize.divide(isCached ? cacheRow : 0);
#pragma unroll
  for (int i = 0; i < kHeads; ++i) {
    Eight x = Eight::unpack<T>(loaded[i]);
    const float factor = headNormFactor(x.squares(), lanes, p.size, p.eps);
    if (norm.data) x = each([&](float it, float gain) { return it * factor * gain; }, x, gains);
    const Eight other = fromLane(x, partner);
    if (isTurned) x = each([](float a, float b, float c, float s) { return fmaf(a, c, b * s); }, x, other, cos, sin);
    const uint4 packed = kind == kValue ? loaded[i] : x.pack<T>();
    const uint32_t largest = kIsFp8 ? largestOfHead(x, lanes) : 0;

    if (i < heads && kind == kQuery) {
      storeVector(p.out.at(token, firstHead + i) + column, packed);
    } else if (kIsFp8 && i < heads && isCached) {
      const View<uint8_t, 4>& cache = p.codes[kind - kKey];
      const Fp8Scale scale(largest);
      storeCodes(cache.at(page, offset, firstHead + i, column), cache.strides[3], p.hasAlignedCaches, x, scale);
      if (column == 0) *p.scales[kind - kKey].at(page, offset, firstHead + i) = scale.stored();
    } else if (i < heads && isCached) {
      const View<uint16_t, 4>& cache = p.caches[kind - kKey];
      uint16_t* first = cache.at(page, offset, firstHead + i, column);
      p.hasAlignedCaches ? storeVector(first, packed) : storeStrided(first, cache.strides[3], packed);
    }
  }
}

template <class T, int kHeads>
void addKernels(const std::string& name) {
  addKernel(name, ropeAppend<T, kHeads, false>, {kThreads});
  addKernel(name + ".gain", ropeAppend<T, kHeads, true>, {kThreads});
  addKernel(name + ".fp8", ropeAppend<T, kHeads, true, true>, {kThreads});
}

WARPFUSE_KERNELS() {
  addKernels<bfloat16, 1>("ropeAppend.bfloat16.1");
  addKernels<bfloat16, 4>("ropeAppend.bfloat16.4");
  addKernels<float16, 1>("ropeAppend.float16.1");
  addKernels<float16, 4>("ropeAppend.float16.4");
}

}  // namespace
}  // namespace warpfuse
