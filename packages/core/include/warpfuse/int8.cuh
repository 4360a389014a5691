// Symmetric INT8 with a scale for each row, after ConvRot. Each thread of a block holds 16 consecutive values.
#pragma once
#include <warpfuse/ptx/math.cuh>
#include <warpfuse/ptx/matrix.cuh>
#include <warpfuse/view.cuh>

namespace warpfuse {

// Filled by `rotatingBlock`, which also sizes the block and its shared memory.
struct Rotation {
  int32_t group;  // 1 for none.
  float prescale;
  WARPFUSE_FIELDS(group, prescale)
};

// A row of zeros, or one with Inf or NaN, is not usable: its codes are 0.
struct RowScale {
  float most, step, factor;
  bool isUsable;

  __device__ explicit RowScale(uint32_t largest) {
    most = __uint_as_float(largest);
    isUsable = isfinite(most) && most >= 0x1p-100f;
    step = __fdiv_rn(most, 127.0f), factor = __frcp_rn(step);
  }

  __device__ float stored() const { return isUsable ? step : isfinite(most) ? 0.0f : NAN; }
};

struct Sixteen {
  float x[16];

  // The regular 4 x 4 Hadamard matrix on values `Stride` apart, with the oracle's order of additions.
  template <int Stride>
  __device__ void butterflies() {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      float* at = x + i * (4 / Stride);
      const float sum = at[0] + at[Stride], gap = at[0] - at[Stride], c = at[2 * Stride], d = at[3 * Stride];
      at[0] = sum + c - d, at[Stride] = sum - c + d, at[2 * Stride] = gap + c + d, at[3 * Stride] = c - gap + d;
    }
  }

  // Two stages at a time. Between them, shared memory gives each thread values that are 16 times further apart.
  template <bool Were16Bits = false>
  __device__ void rotate(const Rotation& p, float* exchange) {
    auto padded = [](uint32_t i) { return i + i / 16 * 4 + i / 256 * 16; };  // Keeps both access patterns off one bank.
    auto* own = reinterpret_cast<float4*>(exchange + padded(16 * threadIdx.x));
    // The prescale is a power of two. It rounds no value that had 16 bits, so those products may fuse with the sums.
    for (float& it : x) it = Were16Bits ? it * p.prescale : __fmul_rn(it, p.prescale);
    butterflies<1>();
    if (p.group >= 16) butterflies<4>();
    if (p.group <= 16) return;

    uint32_t bits[16];
    for (int i = 0; i < 4; ++i) own[i] = {x[4 * i], x[4 * i + 1], x[4 * i + 2], x[4 * i + 3]};
#pragma unroll
    for (int stride = 16; stride <= 256; stride *= 16) {
      if (stride >= p.group) break;
      auto firstOf = [&](uint32_t thread) {
        return exchange + padded(thread / stride * 16 * stride + thread % stride);
      };
      // As ldmatrix sees them, one value of each lane is a matrix, and four neighbouring lanes have one of its rows.
      float* row = firstOf(threadIdx.x / 32 * 32 + threadIdx.x % 8 * 4) + threadIdx.x % 32 / 8 * padded(stride);
      stride == 16 ? __syncwarp() : __syncthreads();
      for (int i = 0; i < 16; i += 4) ptx::loadMatrices(bits + i, row + i * padded(stride));
      for (int i = 0; i < 16; ++i) x[i] = __uint_as_float(bits[i]);
      butterflies<1>();
      if (p.group >= 16 * stride) butterflies<4>();
      if constexpr (kIsHopperBuild) {
        for (int i = 0; i < 16; ++i) bits[i] = __float_as_uint(x[i]);
        for (int i = 0; i < 16; i += 4) ptx::storeMatrices(row + i * padded(stride), bits + i);
      } else {
        for (int i = 0; i < 16; ++i) firstOf(threadIdx.x)[i * padded(stride)] = x[i];
      }
    }
    p.group <= 256 ? __syncwarp() : __syncthreads();
    for (int i = 0; i < 4; ++i) reinterpret_cast<float4*>(x)[i] = own[i];
  }

  // The bits of the largest magnitude: NaN is above infinity.
  __device__ uint32_t largest() const {
    float most = 0;
    for (float it : x) most = ptx::maxOrNan(most, fabsf(it));
    return __float_as_uint(most);
  }

  // Adding 1.5 * 2^23 rounds to nearest even, and leaves the code in the low byte. No product passes 127.5.
  __device__ void store(int8_t* row, int first, int columns, const RowScale& scale) const {
    uint32_t words[4];
    for (int i = 0; i < 4; ++i) {
      auto code = [&](int j) { return __float_as_uint(__fadd_rn(__fmul_rn(x[4 * i + j], scale.factor), 0x1.8p23f)); };
      words[i] = __byte_perm(__byte_perm(code(0), code(1), 0x40), __byte_perm(code(2), code(3), 0x40), 0x5410);
    }
    for (uint32_t& word : words) word &= -uint32_t(scale.isUsable);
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

}  // namespace warpfuse
