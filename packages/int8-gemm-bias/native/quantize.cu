// quantizeInt8: a block for each row, 16 consecutive values for each thread at a time. A row of up to two such chunks
// stays in registers between finding its maximum and rounding; a longer one is read again, from L2.
#include <warpfuse/ptx/cache.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/view.cuh>

namespace warpfuse {
namespace {

constexpr int kMostThreads = 1024, kHeld = 2;

struct Params {
  View<const void, 2> x;  // [rows, columns]
  View<int8_t, 2> data;
  View<float, 1> scale;
  int32_t rows, columns;
  int32_t group;  // Of the rotation; 1 for none.
  float prescale;
  int32_t ahead;  // A block prefetches the row this far on, unless that is 0.
  WARPFUSE_FIELDS(x, data, scale, rows, columns, group, prescale, ahead)
};

template <class T>
struct Stored {
  Vector<T, 16 / sizeof(T)> vectors[sizeof(T)] = {};

  __device__ T& operator[](int i) { return vectors[i * sizeof(T) / 16][i % (16 / sizeof(T))]; }

  __device__ void load(const T* row, int first, int columns) {
    if (first + 16 <= columns && uintptr_t(row) % 16 == 0) {
      for (int i = 0; i < sizeof(T); ++i)
        reinterpret_cast<uint4&>(vectors[i]) = reinterpret_cast<const uint4*>(row + first)[i];
    } else if (first < columns) {
#pragma unroll
      for (int i = 0; i < 16; ++i) (*this)[i] = first + i < columns ? row[first + i] : T(0.0f);
    }
  }
};

struct Sixteen {
  float x[16];

  // The regular 4 x 4 Hadamard matrix on values `Stride` apart, with the oracle's order of additions.
  template <int Stride>
  __device__ void butterflies() {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float* at = x + i * (4 / Stride);
      const float a = at[0], b = at[Stride], c = at[2 * Stride], d = at[3 * Stride];
      at[0] = a + b + c - d, at[Stride] = a + b - c + d, at[2 * Stride] = a - b + c + d, at[3 * Stride] = b - a + c + d;
    }
  }

  // Two stages at a time. Between them, shared memory gives each thread values that are 16 times further apart.
  __device__ void rotate(const Params& p, float* exchange) {
    auto padded = [](uint32_t i) { return i + i / 16 * 4 + i / 256 * 16; };  // Keeps both access patterns off one bank.
    auto* own = reinterpret_cast<float4*>(exchange + padded(16 * threadIdx.x));
    for (float& it : x) it = __fmul_rn(it, p.prescale);
    butterflies<1>();
    if (p.group >= 16) butterflies<4>();
    if (p.group <= 16) return;

    for (int i = 0; i < 4; ++i) own[i] = {x[4 * i], x[4 * i + 1], x[4 * i + 2], x[4 * i + 3]};
#pragma unroll
    for (int stride = 16; stride <= 256; stride *= 16) {
      if (stride >= p.group) break;
      float* first = exchange + padded(threadIdx.x / stride * 16 * stride + threadIdx.x % stride);
      stride == 16 ? __syncwarp() : __syncthreads();
      for (int i = 0; i < 16; ++i) x[i] = first[i * padded(stride)];
      butterflies<1>();
      if (p.group >= 16 * stride) butterflies<4>();
      for (int i = 0; i < 16; ++i) first[i * padded(stride)] = x[i];
    }
    p.group <= 256 ? __syncwarp() : __syncthreads();
    for (int i = 0; i < 4; ++i) reinterpret_cast<float4*>(x)[i] = own[i];
  }

  // The bits of the largest magnitude: NaN is above infinity.
  __device__ uint32_t largest() const {
    uint32_t most = 0;
    for (float it : x) most = max(most, __float_as_uint(it) & 0x7fffffff);
    return most;
  }

  // Adding 1.5 * 2^23 rounds to nearest even, and leaves the code in the low byte. No product passes 127.5.
  __device__ void store(int8_t* row, int first, int columns, float factor, bool isUsable) const {
    uint32_t words[4];
    for (int i = 0; i < 4; ++i) {
      auto code = [&](int j) { return __float_as_uint(__fadd_rn(__fmul_rn(x[4 * i + j], factor), 0x1.8p23f)); };
      words[i] =
          isUsable ? __byte_perm(__byte_perm(code(0), code(1), 0x40), __byte_perm(code(2), code(3), 0x40), 0x5410) : 0;
    }
    if (first + 16 <= columns && uintptr_t(row) % 16 == 0) {
      *reinterpret_cast<uint4*>(row + first) = {words[0], words[1], words[2], words[3]};
    } else if (first < columns) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        if (first + i < columns) row[first + i] = words[i / 4] >> i % 4 * 8;
      }
    }
  }
};

__device__ uint32_t blockMax(uint32_t value) {
  __shared__ uint32_t ofWarp[kMostThreads / 32];
  value = __reduce_max_sync(~0u, value);
  if (threadIdx.x % 32 == 0) ofWarp[threadIdx.x / 32] = value;
  __syncthreads();
  return __reduce_max_sync(~0u, threadIdx.x % 32 < blockDim.x / 32 ? ofWarp[threadIdx.x % 32] : 0);
}

template <class T>
__global__ void __launch_bounds__(kMostThreads) quantizeRow(const __grid_constant__ Params p) {
  extern __shared__ float4 exchange[];
  const T* row = static_cast<const T*>(p.x.data) + blockIdx.x * p.x.strides[0];
  const int chunk = 16 * blockDim.x, own = 16 * threadIdx.x;
  auto widen = [&](Stored<T>& stored) {
    alignas(16) Sixteen values;
    for (int i = 0; i < 16; ++i) values.x[i] = stored[i];
    if (p.group > 1) values.rotate(p, &exchange->x);
    return values;
  };
  auto read = [&](int first) {
    Stored<T> stored;
    stored.load(row, first + own, p.columns);
    return widen(stored);
  };
  ptx::enterGrid();

  Stored<T> stored[kHeld];
  for (int i = 0; i < kHeld; ++i) stored[i].load(row, i * chunk + own, p.columns);
  if (threadIdx.x == 0 && p.ahead > 0 && blockIdx.x + p.ahead < p.rows) {
    ptx::prefetchToL2(row + p.ahead * p.x.strides[0], p.columns * sizeof(T) / 16 * 16);
  }
  uint32_t largest = 0;
#pragma unroll 1
  for (int first = kHeld * chunk; first < p.columns; first += chunk) largest = max(largest, read(first).largest());
  const Sixteen held[kHeld] = {widen(stored[0]), widen(stored[1])};
  const float most = __uint_as_float(blockMax(max(largest, max(held[0].largest(), held[1].largest()))));

  const bool isUsable = isfinite(most) && most >= 0x1p-100f;
  const float scale = __fdiv_rn(most, 127.0f), factor = __frcp_rn(scale);
  int8_t* codes = p.data.at(blockIdx.x);
  if (threadIdx.x == 0) *p.scale.at(blockIdx.x) = isUsable ? scale : isfinite(most) ? 0.0f : NAN;
  for (int i = 0; i < kHeld; ++i) held[i].store(codes, i * chunk + own, p.columns, factor, isUsable);
#pragma unroll 1
  for (int first = kHeld * chunk; first < p.columns; first += chunk) {
    read(first).store(codes, first + own, p.columns, factor, isUsable);
  }
}

WARPFUSE_KERNELS() {
  addKernel("quantize.bfloat16", quantizeRow<bfloat16>, {kMostThreads});
  addKernel("quantize.float16", quantizeRow<float16>, {kMostThreads});
  addKernel("quantize.float32", quantizeRow<float>, {kMostThreads});
}

}  // namespace
}  // namespace warpfuse
