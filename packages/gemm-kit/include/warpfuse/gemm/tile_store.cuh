// One warp's epilogue: its 16 rows of a tile go from sums to results, and out through shared memory and TMA. No warp
// waits for another, and the stores overlap the next tile. The tensor cores idle meanwhile, so each form of the
// epilogue is straight code with one proxy fence: a fence, or a jump that misses the instruction cache, costs as much
// as 64 columns.
#pragma once
#include <warpfuse/gemm/staging.cuh>
#include <warpfuse/ptx/cache.cuh>
#include <warpfuse/ptx/mma.cuh>

namespace warpfuse::tiles {

// The results of a lane's group of 8 columns, before the activation: two of the upper row, then two of the lower.
// `factors` has the scale and the bias of each of the tile's weight rows. Integer sums are rounded as `dequantize`
// does.
template <bool HasRowScales, class Sum, int Count>
__device__ float4 scaledGroup(const Sum (&sums)[Count], int group, float2 rowScales, const float2* factors) {
  const float4 two = reinterpret_cast<const float4*>(factors)[4 * group + threadIdx.x % 4];
  auto scaled = [&](int i) {
    const Sum sum = sums[4 * group + i];
    const float rowScale = i < 2 ? rowScales.x : rowScales.y;
    const float2 ofColumn = i % 2 ? float2{two.z, two.w} : float2{two.x, two.y};
    if (std::is_integral_v<Sum>) return dequantize(sum, rowScale, ofColumn);
    return fmaf(HasRowScales ? __fmul_rn(sum, rowScale) : sum, ofColumn.x, ofColumn.y);
  };
  return {scaled(0), scaled(1), scaled(2), scaled(3)};
}

// A config's `Store` has this constructor, `kStagingBytes` for each warp, `prefetch` and `store`. Their `origin` is the
// first result column, and the warp's first row.
template <class Config>
class TileStore {
  using Sums = typename Config::Loop::Sums;
  static constexpr int kColumns = Config::Tile::kColumns;
  static constexpr bool kIsFloat = std::is_same_v<std::remove_extent_t<Sums>, float>;
  static constexpr bool kHasRowScales = sizeof(typename Config::Loop::Element) == 1 && !Config::Loop::kHasBlockScales;
  // As in planTiles.ts.
  static constexpr int kBoxBytes = kColumns % 64 == 0 ? 128 : kColumns % 32 == 0 ? 64 : 32;
  static constexpr int kRowBytes = 2 * Config::kStagedColumns;

  enum class Form { Bare, Scaled, Residual, Gelu, Swiglu };

 public:
  static constexpr int kStagingBytes = 16 * kRowBytes;

  __device__ TileStore(const Params<typename Config::Scheduler>& p, const typename Config::Rows& rows,
                       const float2* factors, uint8_t* staging)
      : epilogue_(p.epilogue), factors_(factors), staging_(p, rows, staging) {}

  __device__ void prefetch(int2 origin) {
    if (kHasRowScales)
      rowScales_ = {epilogue_.rowScale(origin.y + lane() / 4), epilogue_.rowScale(origin.y + lane() / 4 + 8)};
    if (!epilogue_.residual.data) return;
    const int row = origin.y + lane();
    const int bytes = min(kColumns, epilogue_.columns - origin.x) * (isFloat32() ? 4 : 2) / 16 * 16;
    if (lane() < 16 && row < epilogue_.rows && bytes > 0)
      ptx::prefetchToL2(epilogue_.residual.at(row, origin.x), bytes);
  }

  __device__ void store(const Sums& sums, int2 origin) const {
    if (epilogue_.dtype == DType::Bfloat16) return storeAs<bfloat16>(sums, origin);
    isFloat32() ? storeAs<float>(sums, origin) : storeAs<float16>(sums, origin);
  }

 private:
  static __device__ int lane() { return threadIdx.x % 32; }

  __device__ bool isFloat32() const { return epilogue_.dtype == DType::Float32; }

  template <class Out>
  __device__ void storeAs(const Sums& sums, int2 origin) const {
    if (epilogue_.residual.data) return storeForm<Form::Residual, Out>(sums, origin);
    // Only these tiles are planned for SwiGLU: each half must fill whole boxes.
    if constexpr (kColumns % 128 == 0) {
      if (epilogue_.isSwiglu()) return storeForm<Form::Swiglu, Out>(sums, origin);
    }
    if constexpr (kIsFloat) {
      if (epilogue_.activation == Activation::Gelu) return storeForm<Form::Gelu, Out>(sums, origin);
    }
    if constexpr (kIsFloat && !kHasRowScales && sizeof(Out) == 2) {
      if (!epilogue_.hasFactors()) return storeForm<Form::Bare, Out>(sums, origin);
    }
    storeForm<Form::Scaled, Out>(sums, origin);
  }

  template <Form kForm>
  __device__ float4 resultsOf(const Sums& sums, int group) const {
    if constexpr (kForm == Form::Bare) {
      return {sums[4 * group], sums[4 * group + 1], sums[4 * group + 2], sums[4 * group + 3]};
    } else {
      const float4 y = scaledGroup<kHasRowScales>(sums, group, rowScales_, factors_);
      if constexpr (kForm == Form::Swiglu)
        return swiglu(y, scaledGroup<kHasRowScales>(sums, kColumns / 16 + group, rowScales_, factors_));
      return kForm == Form::Gelu ? gelu(y) : y;
    }
  }

  // In as many passes as the staging takes. Results are computed a few groups ahead of their place in shared memory,
  // because the compiler cannot move the factors' loads past a store there.
  template <Form kForm, class Out>
  __device__ void storeForm(const Sums& sums, int2 origin) const {
    constexpr int kItemBytes = sizeof(Out);
    constexpr int kResultGroups = (kForm == Form::Swiglu ? kColumns / 2 : kColumns) / 8;
    constexpr int kPassGroups = std::min(kRowBytes / kItemBytes / 8, kResultGroups);
    constexpr int kUnitGroups = 4 / kItemBytes;  // They fill 32 bytes of a row.
    constexpr int kAhead = 4;
    const auto start = kItemBytes == 4 ? staging_.startAt(lane() / 4, lane() % 4 * 8)
                                       : staging_.startAt(lane() % 16, lane() / 16 * 16);
    float4 y[kResultGroups];
#pragma unroll
    for (int group = -kAhead; group < kResultGroups; group += kUnitGroups) {
      const int inPass = (group + kPassGroups) % kPassGroups;
      const int2 corner{origin.x + max(group, 0) / kPassGroups * kPassGroups * 8, origin.y};
      if (group == -kAhead || (group > 0 && inPass == 0)) {
        staging_.waitUntilFree();
        if (kForm == Form::Residual) fetchResidual<kItemBytes>(corner);
      }
#pragma unroll
      for (int i = group + kAhead; i < min(group + kAhead + kUnitGroups, kResultGroups); ++i)
        y[i] = resultsOf<kForm>(sums, i);
      if (group < 0) continue;
      if (kForm == Form::Residual && inPass == 0) ptx::waitForCopies<0>(), __syncwarp();
      uint8_t* const place = staging_.at(start, inPass * 8 * kItemBytes);
      if constexpr (kItemBytes == 4) {
        placeFloats<kForm == Form::Residual>(y[group], place);
      } else {
        placeHalves<kForm == Form::Residual, Out>(y[group], y[group + 1], place);
      }
      if (inPass + kUnitGroups == kPassGroups) staging_.template send<8 * kPassGroups, kItemBytes>(corner);
    }
  }

  // Fills the staging with the residual from `corner` on. Its rows are whole vectors.
  template <int ItemBytes>
  __device__ void fetchResidual(int2 corner) const {
    const int firstByte = lane() % 2 * 16;
    const int left = (epilogue_.columns - corner.x) * ItemBytes - firstByte;
    const int row = min(corner.y + lane() / 2, epilogue_.rows - 1);
    const auto* from = reinterpret_cast<const uint8_t*>(epilogue_.residual.at(row, corner.x)) + firstByte;
    const auto start = staging_.startAt(lane() / 2, firstByte);
#pragma unroll
    for (int bytes = 0; bytes < kRowBytes; bytes += 32)
      ptx::copyAsyncIf(staging_.at(start, bytes), from + bytes, bytes < left);
    ptx::commitCopies();
  }

  // If `Adds`, `upper` holds the residual, as does the same place eight rows below.
  template <bool Adds>
  static __device__ void placeFloats(float4 y, uint8_t* upper) {
    auto& ofUpper = *reinterpret_cast<float2*>(upper);
    auto& ofLower = *reinterpret_cast<float2*>(upper + 8 * kBoxBytes);
    if (Adds) y = added(y, {ofUpper.x, ofUpper.y, ofLower.x, ofLower.y});
    ofUpper = {y.x, y.y};
    ofLower = {y.z, y.w};
  }

  // `row` is the one that the lane names to `stmatrix`. If `Adds`, the residual lies there.
  template <bool Adds, class Out>
  static __device__ void placeHalves(float4 left, float4 right, uint8_t* row) {
    if constexpr (Adds) {
      constexpr DType kDtype = std::is_same_v<Out, bfloat16> ? DType::Bfloat16 : DType::Float16;
      uint32_t pairs[4];
      ptx::loadMatrices(pairs, row);
      left = added(left, unpackFour(kDtype, {pairs[0], pairs[1]}));
      right = added(right, unpackFour(kDtype, {pairs[2], pairs[3]}));
    }
    const uint32_t pairs[] = {packPair<Out>(left.x, left.y), packPair<Out>(left.z, left.w),
                              packPair<Out>(right.x, right.y), packPair<Out>(right.z, right.w)};
    ptx::storeMatrices(row, pairs);
  }

  const Epilogue& epilogue_;
  const float2* const factors_;
  const Staging<Config, kBoxBytes> staging_;
  float2 rowScales_{};
};

}  // namespace warpfuse::tiles
