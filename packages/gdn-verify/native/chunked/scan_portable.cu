// The scan's products on mma.sync. The triangles go from memory straight into registers, which leaves room for two
// stages in 99 KiB.
#include <warpfuse/ptx/cache.cuh>

#include "scan.cuh"

namespace warpfuse::chunked {
namespace {

template <class T, int Keys>
struct PortableProducts {
  using Element = T;
  static constexpr bool kIsAsync = false;
  static constexpr int kKeys = Keys, kStages = Keys > 128 ? 1 : 2;
  struct Nothing {};
  using Stage = chunked::Stage<kKeys, Nothing>;

  Stage& stage;
  const Record& record;
  const int keyCount;

  static __device__ void prepare(Stage*) {}

  static __device__ void fetch(Stage&, const Record& record) {
    ptx::prefetchLinesToL2<128>(reinterpret_cast<const uint8_t*>(&record) + threadIdx.x % 128 * 128);
  }

  static __device__ void publish() {}

  // Whether 16 keys lie past the head's last. The branches also keep ptxas from loading so far ahead that it spills.
  __device__ bool isPast(int sixteen) const { return sixteen % 2 == 0 && 16 * sixteen >= keyCount; }

  // sums += residuals * triangle^T
  __device__ void add(TokenSums& sums, const TokenPairs& residuals, TriangleName name) const {
    const int lane = threadIdx.x % 32;
    if (isPast(0)) return;  // Never, but without it all three triangles are loaded at once.
#pragma unroll
    for (int row = 0; row < kSide; ++row) {
#pragma unroll
      for (int column = 0; column <= row; ++column) {
        const auto& square = record.triangles[name][squareAt(row, column)];
        ptx::multiplyTwo<T>(&sums[8 * row], &residuals[4 * column],
                            {square[0][lane], square[2][lane], square[1][lane], square[3][lane]});
      }
    }
  }

  __device__ void read(TokenSums& recalled, TokenSums& outputs, const float (&state)[kKeys / 2]) const {
#pragma unroll
    for (int i = 0; i < kTokens / 2; ++i) recalled[i] = outputs[i] = 0;
#pragma unroll
    for (int step = 0; step < kKeys / 16; ++step) {
      if (isPast(step)) break;
      uint32_t rounded[4], right[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) rounded[i] = packPair<T>(state[8 * step + 2 * i], state[8 * step + 2 * i + 1]);
#pragma unroll
      for (int row = 0; row < kSide; ++row) {
        ptx::loadMatrices(right, stage.keys[step / 4].across(row, step % 4));
        ptx::multiplyTwo<T>(&recalled[8 * row], rounded, right);
        ptx::loadMatrices(right, stage.queries[step / 4].across(row, step % 4));
        ptx::multiplyTwo<T>(&outputs[8 * row], rounded, right);
      }
    }
  }

  __device__ void update(TokenSums& updates, const TokenPairs& residuals) const {
#pragma unroll
    for (float& it : updates) it = 0;
    add(updates, residuals, kUpdatingHigh);
    add(updates, residuals, kUpdatingLow);
  }

  __device__ void mix(TokenSums& outputs, const TokenPairs& residuals) const { add(outputs, residuals, kMixing); }

  __device__ void write(float (&state)[kKeys / 2], const TokenPairs& high, const TokenPairs& low) const {
#pragma unroll
    for (int column = 0; column < kKeys / 16; ++column) {
      if (isPast(column)) break;
#pragma unroll
      for (int step = 0; step < kSide; ++step) {
        uint32_t keys[4];
        ptx::loadMatricesTransposed(keys, stage.keys[column / 4].downward(step, column % 4));
        ptx::multiplyTwo<T>(&state[8 * column], &high[4 * step], keys);
        ptx::multiplyTwo<T>(&state[8 * column], &low[4 * step], keys);
      }
    }
  }

  template <int Pending, int Count>
  static __device__ void finish(float (&)[Count]) {}
};

template <class T>
void add(const std::string& dtype) {
  addScan<PortableProducts<T, 128>>("portable." + dtype + ".128");
  addScan<PortableProducts<T, 256>>("portable." + dtype + ".256");
}

WARPFUSE_KERNELS() {
  add<bfloat16>("bfloat16");
  add<float16>("float16");
}

}  // namespace
}  // namespace warpfuse::chunked
