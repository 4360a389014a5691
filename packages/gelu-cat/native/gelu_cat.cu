// out = [attention, gelu(mlp)], in one pass. The output is one flat run of vectors, whatever its rows' width.
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/math.cuh>
#include <warpfuse/view.cuh>

namespace warpfuse {
namespace {

// With 128, an H200 cannot start blocks as fast as its memory serves them, and is 20% slower.
constexpr int kThreads = 256;

// Widths and counts are in vectors; strides are in elements.
struct Params {
  View<const uint16_t, 2> attention;  // [rows, A]
  View<const uint16_t, 2> mlp;        // [rows, F]
  View<uint16_t, 2> out;              // [rows, A + F]
  const uint16_t* table;              // [65536], for LookedUp alone
  int64_t attentionWidth;
  Divisor outWidth;
  int64_t count;
  WARPFUSE_FIELDS(attention, mlp, out, table, attentionWidth, outWidth, count)
};

// PyTorch's eager kernel, bit for bit. firstSight.ts confirms that on each GPU.
template <class T>
struct Computed {
  static constexpr double kScale = 0.7978845608, kCubic = 0.044715;

  // FP16 needs PyTorch's steps, rounding for rounding. No BF16 result changes if the constants are folded and tanhf's
  // polynomial for small arguments is left out, which saves a third of the instructions.
  static __device__ float tanhOfCubic(float x) {
    const float square = __fmul_rn(x, x);
    if constexpr (std::is_same_v<T, float16>) {
      return tanhf(__fmul_rn(kScale, fmaf(kCubic, __fmul_rn(square, x), x)));
    } else {
      constexpr double kTwiceLog2E = 2.8853900817779268;
      const float exponent = __fmul_rn(fabsf(x), fmaf(square, kCubic * kScale * kTwiceLog2E, kScale * kTwiceLog2E));
      const float reciprocal = ptx::reciprocalApproximate(__fadd_rn(ptx::exp2Approximate(exponent), 1.0f));
      return copysignf(fmaf(reciprocal, -2.0f, 1.0f), x);
    }
  }

  static __device__ float gelu(float x) { return __fmul_rn(__fmul_rn(0.5f, x), __fadd_rn(1.0f, tanhOfCubic(x))); }

  static __device__ uint32_t apply(const Params&, uint32_t pair) {
    float2 x = unpackPair<T>(pair);
    return packPair<T>(gelu(x.x), gelu(x.y));
  }
};

struct LookedUp {
  static __device__ uint32_t apply(const Params& p, uint32_t pair) {
    return p.table[pair & 0xffff] | uint32_t(p.table[pair >> 16]) << 16;
  }
};

template <class Gelu>
__device__ uint16_t activate(const Params& p, uint16_t value) {
  return Gelu::apply(p, value);
}

template <class Gelu>
__device__ uint4 activate(const Params& p, uint4 values) {
  return {Gelu::apply(p, values.x), Gelu::apply(p, values.y), Gelu::apply(p, values.z), Gelu::apply(p, values.w)};
}

// One vector a thread keeps the most loads in flight. Nothing is read twice, so every access is marked as streaming.
template <class Gelu, class Values>
__global__ void geluCat(const __grid_constant__ Params p) {
  ptx::enterGrid();
  for (int64_t i = int64_t(blockIdx.x) * kThreads + threadIdx.x; i < p.count; i += int64_t(gridDim.x) * kThreads) {
    auto [row, column] = p.outWidth.divide(i);
    bool isMlp = column >= p.attentionWidth;
    Values values = __ldcs(isMlp ? reinterpret_cast<const Values*>(p.mlp.at(row)) + (column - p.attentionWidth)
                                 : reinterpret_cast<const Values*>(p.attention.at(row)) + column);
    __stcs(reinterpret_cast<Values*>(p.out.at(row)) + column, isMlp ? activate<Gelu>(p, values) : values);
  }
}

template <class Gelu>
void addProgram(const std::string& name) {
  addKernel(name + ".vector", geluCat<Gelu, uint4>, {kThreads});
  addKernel(name + ".scalar", geluCat<Gelu, uint16_t>, {kThreads});
}

WARPFUSE_KERNELS() {
  addProgram<Computed<bfloat16>>("bfloat16");
  addProgram<Computed<float16>>("float16");
  addProgram<LookedUp>("table");
}

}  // namespace
}  // namespace warpfuse
