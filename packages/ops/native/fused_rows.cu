// The operations between a transformer's products. A functor fills `out` from its thread's share of a row.
#include <warpfuse/ptx/math.cuh>

#include "fused_rows.cuh"

namespace warpfuse {
namespace {

struct AddRmsNorm : RowFunctor {
  static constexpr bool kHasWeight = true, kSumsRow = true;

  template <class Share>
  __device__ void operator()(const Share& in, Eight* out) const {
    using T = typename Share::Element;
    const RowParams& p = in.p;
    uint4 sums[Share::kEights];
    float squares = 0;
#pragma unroll
    for (int k = 0; k < Share::kEights; ++k) {
      sums[k] = each([](float x, float residual) { return x + residual; }, in.x(k), in.y(k)).template pack<T>();
      if (p.sum.data && in.has(k)) storeVector(p.sum.at(in.row) + in.first[k], sums[k]);
      squares += Eight::unpack<T>(sums[k]).squares();
    }
    const float factor = rsqrtf(__fdividef(blockSum(squares), p.columns) + p.eps);
    auto normed = [&](float sum, float weight) { return sum * factor * (p.weightOffset + weight); };
#pragma unroll
    for (int k = 0; k < Share::kEights; ++k) out[k] = each(normed, Eight::unpack<T>(sums[k]), in.weight(k));
  }
};

// `y` is the shift, and `weight` the scale.
struct AdaLayerNorm : RowFunctor {
  static constexpr bool kHasWeight = true, kSumsRow = true, kTakesLongRows = false;

  template <class Share>
  __device__ void operator()(const Share& in, Eight* out) const {
    float sum = 0, squares = 0;
#pragma unroll
    for (int k = 0; k < Share::kEights; ++k) {
      for (float it : in.x(k).x) sum += it;
    }
    const float mean = __fdividef(blockSum(sum), in.p.columns);
#pragma unroll
    for (int k = 0; k < Share::kEights; ++k) {
      if (in.has(k)) squares += each([&](float x) { return x - mean; }, in.x(k)).squares();
    }
    __syncthreads();
    const float factor = rsqrtf(__fdividef(blockSum(squares), in.p.columns) + in.p.eps);
    auto normed = [&](float x, float scale, float shift) { return fmaf((x - mean) * factor, 1 + scale, shift); };
#pragma unroll
    for (int k = 0; k < Share::kEights; ++k) out[k] = each(normed, in.x(k), in.weight(k), in.y(k));
  }
};

struct Gelu : RowFunctor {
  template <class Share>
  __device__ void operator()(const Share& in, Eight* out) const {
#pragma unroll
    for (int k = 0; k < Share::kEights; ++k)
      out[k] = in.first[k] < in.p.from ? in.x(k) : each([](float x) { return ptx::gelu(x); }, in.x(k));
  }
};

struct Swiglu : RowFunctor {
  template <class Share>
  __device__ void operator()(const Share& in, Eight* out) const {
    auto gated = [](float gate, float up) { return ptx::silu(gate) * up; };
    // Without a branch between the eights, Ada's schedule starts so many exponentials at once that it spills.
#pragma unroll
    for (int k = 0; k < Share::kEights; ++k)
      out[k] = kIsHopperBuild || in.has(k) ? each(gated, in.x(k), in.y(k)) : Eight{};
  }
};

struct SigmoidGate : RowFunctor {
  template <class Share>
  __device__ void operator()(const Share& in, Eight* out) const {
    auto gated = [](float x, float gate) { return x * ptx::sigmoid(gate); };
#pragma unroll
    for (int k = 0; k < Share::kEights; ++k) out[k] = each(gated, in.x(k), in.y(k));
  }
};

struct NormGate : RowFunctor {
  static constexpr bool kHasWeight = true, kTakesLongRows = false;

  template <class Share>
  __device__ void operator()(const Share& in, Eight* out) const {
    const int size = in.p.size.value;
#pragma unroll
    for (int run = 0; run < Share::kEights; run += Share::kRun) {
      float squares = 0;
      for (int i = 0; i < Share::kRun; ++i) squares += in.x(run + i).squares();
      const float factor = headNormFactor(squares, size / (8 * Share::kRun), size, in.p.eps);
      auto gated = [&](float x, float gate) { return x * factor * ptx::silu(gate); };
#pragma unroll
      for (int k = run; k < run + Share::kRun; ++k) out[k] = each(gated, in.x(k), in.y(k));
    }
    // Last, when the operands have left their registers.
#pragma unroll
    for (int k = 0; k < Share::kEights; ++k)
      out[k] = each([](float x, float weight) { return x * weight; }, out[k], in.weight(k));
  }
};

WARPFUSE_KERNELS() {
  addFusedOp<AddRmsNorm>("addRmsNorm");
  addFusedOp<AdaLayerNorm>("adaLayerNorm");
  addFusedOp<Gelu>("gelu");
  addFusedOp<Swiglu>("swiglu");
  addFusedOp<SigmoidGate>("sigmoidGate");
  addFusedOp<NormGate>("normGate");
}

}  // namespace
}  // namespace warpfuse
