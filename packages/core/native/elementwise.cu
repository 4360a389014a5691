// Core's own kernels: strided copies, casts, fills and random normals.
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/view.cuh>

#include "convert.cuh"

namespace warpfuse {
namespace {

constexpr int kThreads = 256;
constexpr int kMaxRank = 6;

// Two tensors of one shape, innermost axis first.
struct Walk {
  int64_t count;
  int32_t rank;
  Divisor sizes[kMaxRank];
  int64_t targetStrides[kMaxRank];
  int64_t sourceStrides[kMaxRank];
  WARPFUSE_FIELDS(count, rank, sizes, targetStrides, sourceStrides)
};

template <class Visit>
__device__ void forEachIndex(int64_t count, Visit visit) {
  ptx::enterGrid();
  for (int64_t i = int64_t(blockIdx.x) * kThreads + threadIdx.x; i < count; i += int64_t(gridDim.x) * kThreads) {
    visit(i);
  }
}

// Calls visit(targetOffset, sourceOffset) for every element.
template <class Visit>
__device__ void forEachElement(const Walk& walk, Visit visit) {
  forEachIndex(walk.count, [&](int64_t rest) {
    int64_t target = 0, source = 0;
    int axis = 0;
    for (; axis < walk.rank - 1; ++axis) {
      auto [outer, index] = walk.sizes[axis].divide(rest);
      target += index * walk.targetStrides[axis];
      source += index * walk.sourceStrides[axis];
      rest = outer;
    }
    visit(target + rest * walk.targetStrides[axis], source + rest * walk.sourceStrides[axis]);
  });
}

struct CopyParams {
  void* target;
  const void* source;
  DType targetType, sourceType;
  Walk walk;
  WARPFUSE_FIELDS(target, source, targetType, sourceType, walk)
};

template <class Unit>
__global__ void copy(const __grid_constant__ CopyParams p) {
  forEachElement(p.walk, [&](int64_t to, int64_t from) {
    static_cast<Unit*>(p.target)[to] = static_cast<const Unit*>(p.source)[from];
  });
}

__global__ void cast(const __grid_constant__ CopyParams p) {
  forEachElement(p.walk, [&](int64_t to, int64_t from) {
    if (isInteger(p.targetType) && isInteger(p.sourceType)) {
      storeInteger(p.target, to, p.targetType, loadInteger(p.source, from, p.sourceType));
    } else {
      storeNumber(p.target, to, p.targetType, loadNumber(p.source, from, p.sourceType));
    }
  });
}

struct FillParams {
  void* target;
  uint64_t pattern;  // One element's bits, repeated.
  Walk walk;
  WARPFUSE_FIELDS(target, pattern, walk)
};

template <class Unit>
__global__ void fill(const __grid_constant__ FillParams p) {
  union {
    uint64_t words[2];
    Unit unit;
  } pattern{{p.pattern, p.pattern}};
  forEachElement(p.walk, [&](int64_t to, int64_t) { static_cast<Unit*>(p.target)[to] = pattern.unit; });
}

// Threefry-2x32 with 20 rounds (Salmon et al., 2011), as in src/cpu/normals.ts.
__device__ uint2 threefry(uint64_t seed, uint64_t counter) {
  constexpr int kRotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
  const uint32_t key[3] = {uint32_t(seed), uint32_t(seed >> 32), uint32_t(seed) ^ uint32_t(seed >> 32) ^ 0x1bd11bdau};
  uint32_t x = uint32_t(counter) + key[0], y = uint32_t(counter >> 32) + key[1];
#pragma unroll
  for (int round = 0; round < 20; ++round) {
    x += y;
    y = __funnelshift_l(y, y, kRotations[round % 8]) ^ x;
    if (int step = round / 4 + 1; round % 4 == 3) {
      x += key[step % 3];
      y += key[(step + 1) % 3] + step;
    }
  }
  return {x, y};
}

struct RandnParams {
  void* target;
  DType dtype;
  int64_t count;
  uint64_t seed;
  double deviation;
  WARPFUSE_FIELDS(target, dtype, count, seed, deviation)
};

// Each counter gives two normals by the Box-Muller transform.
__global__ void randn(const __grid_constant__ RandnParams p) {
  auto store = [&](int64_t at, double value) {
    if (at < p.count) storeNumber(p.target, at, p.dtype, isInteger(p.dtype) ? rint(value) : value);
  };
  forEachIndex((p.count + 1) / 2, [&](int64_t pair) {
    uint2 bits = threefry(p.seed, pair);
    double radius = p.deviation * sqrt(-2 * log((bits.x + 0.5) * 0x1p-32)), sine, cosine;
    sincospi((bits.y + 0.5) * 0x1p-31, &sine, &cosine);
    store(2 * pair, radius * cosine);
    store(2 * pair + 1, radius * sine);
  });
}

template <class... Unit>
void addForUnits() {
  (addKernel("copy" + std::to_string(sizeof(Unit)), copy<Unit>, {kThreads}), ...);
  (addKernel("fill" + std::to_string(sizeof(Unit)), fill<Unit>, {kThreads}), ...);
}

WARPFUSE_KERNELS() {
  addForUnits<uint8_t, uint16_t, uint32_t, uint64_t, uint4>();
  addKernel("cast", cast, {kThreads});
  addKernel("randn", randn, {kThreads});
}

}  // namespace
}  // namespace warpfuse
