// The portable product: tiles through cp.async and mma.sync. Operands are read from shared memory one slice ahead of
// their products, across the barrier between two steps too.
#pragma once
#include <warpfuse/gemm/portable_stages.cuh>
#include <warpfuse/gemm/store_eights.cuh>
#include <warpfuse/ptx/grid.cuh>

namespace warpfuse::portable {

// A warp's place in the tile: half of the rows, by 32 weight rows of each half.
template <class T>
struct Warp {
  static constexpr int kGroups = T::kRows / 32;  // Of 16 rows.
  using Sums = typename T::Format::Sum[kGroups][8][4];

  static __device__ uint32_t lane() { return threadIdx.x % 32; }
  static __device__ uint32_t top() { return threadIdx.x / T::kHalf * 16 * kGroups; }
  static __device__ uint32_t left() { return threadIdx.x % T::kHalf / 32 * 32; }
};

// A warp's operands for 32 bytes of the activations' depth.
template <class T>
class Slice : Warp<T> {
  using F = typename T::Format;
  using Warp<T>::kGroups, Warp<T>::lane, Warp<T>::top, Warp<T>::left;

 public:
  __device__ void load(Stage<T>& stage, int slice) {
    if constexpr (F::kParts == 1) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (i < kGroups) ptx::loadMatrices(a_[i], stage.a.at(16 * i, top() + lane() % 16, 2 * slice + lane() / 16));
        const uint32_t row = left() + lane() / 16 * 8 + lane() % 8;
        ptx::loadMatrices(b_ + 4 * i, stage.weights[i / 2].at(i % 2 * 16, row, 2 * slice + lane() / 8 % 2));
      }
    } else {
      // ldmatrix gives a lane one word of consecutive codes, which meet eight bytes of activations.
      for (int half = 0; half < 2; ++half)
        ptx::loadMatrices(b_ + 4 * half, stage.weights[half].at(0, left() + lane(), slice));
#pragma unroll
      for (int i = 0; i < 2 * kGroups; ++i) {
        const uint4* piece = stage.a.at(8 * i, top() + lane() / 4, 2 * slice + lane() % 4 / 2);
        const uint2 words = reinterpret_cast<const uint2*>(piece)[lane() % 2];
        a_[i / 2][i % 2 * 2] = words.x, a_[i / 2][i % 2 * 2 + 1] = words.y;
      }
    }
  }

  __device__ void multiply(typename Warp<T>::Sums& sums) const {
#pragma unroll
    for (int k = 0; k < (F::kWidensA ? 2 : 1); ++k) {
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        const uint2 w = weightsOf(j, k);
#pragma unroll
        for (int i = 0; i < kGroups; ++i) {
          const int group = j % 2 ? kGroups - 1 - i : i;  // To and fro, so that each product reuses an operand.
          F::multiply(sums[group][j], activationsOf(group, k).values, w.x, w.y);
        }
      }
    }
  }

 private:
  __device__ uint2 weightsOf(int j, int k) const {
    if constexpr (F::kParts == 2 || F::kWidensWeights) {
      return F::widen(b_[2 * j / F::kParts + k]);
    } else {
      return {b_[2 * j], b_[2 * j + 1]};
    }
  }

  struct Words {
    uint32_t values[4];
  };

  __device__ Words activationsOf(int group, int k) const {
    const uint32_t* a = a_[group];
    if constexpr (F::kWidensA) {
      const uint2 upper = F::widen(a[2 * k]), lower = F::widen(a[2 * k + 1]);
      return {upper.x, lower.x, upper.y, lower.y};
    } else if constexpr (F::kParts == 2) {
      const uint2 upper = F::arrange({a[0], a[1]}), lower = F::arrange({a[2], a[3]});
      return {upper.x, lower.x, upper.y, lower.y};
    } else {
      return {a[0], a[1], a[2], a[3]};
    }
  }

  uint32_t a_[kGroups][4], b_[16 / F::kParts];
};

template <class T, class Rows>
class Block : Warp<T> {
  using F = typename T::Format;
  using Sums = typename Warp<T>::Sums;
  using Warp<T>::kGroups, Warp<T>::lane, Warp<T>::top, Warp<T>::left;
  using WeightCopier = RowCopier<T, std::remove_extent_t<decltype(Stage<T>::weights)>, true>;
  static constexpr int kHalf = T::kHalf, kSlices = T::kStepBytes / 32;

 public:
  // `more` goes to the rows.
  template <class... More>
  __device__ Block(const TileParams<F>& p, Shared<T>& shared, const More&... more)
      : p_(p),
        shared_(shared),
        origin_(originOf(p)),
        rows_(p, origin_.y, more...),
        weights_{{p.weights[0], firstColumnOf(0), p.epilogue.columns},
                 {p.weights[1], firstColumnOf(1), p.epilogue.columns}} {}

  __device__ void run() {
    Sums sums = {};
    fetchLast(shared_.stages[0]);
#pragma unroll 1
    for (int i = 1; i < T::kStages; ++i) fetch(shared_.stages[i], lastStep() - i);
    loadFactors();
    ptx::waitForCopies<T::kStages - 1>();
    __syncthreads();
    multiply(sums);
    store(sums);
  }

 private:
  static __device__ int2 originOf(const TileParams<F>& p) {
    const int2 place = p.order.placeOf(blockIdx.x);
    return {place.x * p.epilogue.tileColumns(kHalf), place.y * T::kRows};
  }

  static __device__ int ownHalf() { return threadIdx.x / kHalf; }
  static __device__ int own() { return threadIdx.x % kHalf; }
  __device__ int firstColumnOf(int half) const { return origin_.x + p_.epilogue.halfStart(half, kHalf); }
  __device__ int rowBytes() const { return p_.depth * sizeof(typename F::A); }
  __device__ int lastStep() const { return (rowBytes() + T::kStepBytes - 1) / T::kStepBytes - 1; }

  __device__ void fetchLast(Stage<T>& stage) {
    const int step = max(lastStep(), 0);
    rows_.copyLast(stage.a, step, rowBytes());
    for (int half = 0; half < 2; ++half) weights_[half].copyLast(stage.weights[half], step, rowBytes() / F::kParts);
    ptx::commitCopies();
  }

  __device__ void fetch(Stage<T>& stage, int step) {
    rows_.copyNext(stage.a, step);
    for (int half = 0; half < 2; ++half) weights_[half].copyNext(stage.weights[half], step);
    ptx::commitCopies();
  }

  __device__ void loadFactors() const {
    if (threadIdx.x == 0) shared_.origin = origin_;
    shared_.factors[ownHalf()][own()] = p_.epilogue.columnFactors(ownHalf(), firstColumnOf(ownHalf()) + own());
    if (threadIdx.x < T::kRows) shared_.rowScales[threadIdx.x] = p_.epilogue.rowScale(origin_.y + threadIdx.x);
  }

  __device__ void multiply(Sums& sums) {
    RunScales<F> scales;
    auto loadScales = [&](int step) {
      if (step < 0) return;
      scales.load(p_.blockScales, p_.epilogue, origin_.y + own(), origin_.x, step * T::kStepBytes / F::kParts);
    };
    if constexpr (F::kHasFp8Weights) loadScales(lastStep());
    slices_[0].load(shared_.stages[0], 0);
#pragma unroll 1
    for (int step = lastStep(); step >= 0; --step) {
      if constexpr (F::kHasFp8Weights) {
        static_assert(T::kRows == kHalf, "a thread has one row of one half");
        shared_.runScales[step % 2][ownHalf()][own()] = scales.row * (ownHalf() ? scales.halves[1] : scales.halves[0]);
        loadScales(step - 1);
        Sums runs = {};
        multiplyStep(runs, step);
        addScaled(sums, runs, shared_.runScales[step % 2]);
      } else {
        multiplyStep(sums, step);
      }
    }
    ptx::waitForCopies<0>();
  }

  // Once the last slice is in registers the stage is free, and the next one is wanted.
  __device__ void multiplyStep(Sums& sums, int step) {
    Stage<T>& stage = shared_.stages[stage_];
    if constexpr (F::kMultipliesFp8 && kIsHopperBuild) {
      // Hopper emulates FP8 `mma.sync`, and would spill if it worked on several slices at once.
#pragma unroll 1
      for (int slice = 1; slice < kSlices; ++slice) {
        slices_[0].multiply(sums);
        slices_[0].load(stage, slice);
      }
      slices_[1] = slices_[0];
    } else {
#pragma unroll
      for (int slice = 1; slice < kSlices; ++slice) {
        slices_[slice % 2].load(stage, slice);
        slices_[1 - slice % 2].multiply(sums);
      }
    }
    stage_ = stage_ + 1 == T::kStages ? 0 : stage_ + 1;
    ptx::waitForCopies<T::kStages - 2>();
    __syncthreads();
    slices_[0].load(shared_.stages[stage_], 0);
    fetch(stage, step - T::kStages);
    slices_[1].multiply(sums);
  }

  template <class Scales>
  static __device__ void addScaled(Sums& sums, const Sums& runs, const Scales& scales) {
#pragma unroll
    for (int at = 0; at < 32 * kGroups; ++at) {
      const int i = at / 32, j = at / 4 % 8, c = at % 4;
      sums[i][j][c] = fmaf(runs[i][j][c], scales[j / 4][top() + 16 * i + c / 2 * 8 + lane() / 4], sums[i][j][c]);
    }
  }

  __device__ void store(const Sums& sums) const {
    const Epilogue& epilogue = p_.epilogue;
    const int2 origin = shared_.origin;
    const int column = left() + lane() % 4 * 8;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const int upper = top() + 16 * group + lane() / 4;
      EightResults batch[4];  // The upper and the lower row of the first half, then of the second.
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int row = upper + i % 2 * 8, half = i / 2;
        auto y = [&](int j) {
          return dequantize(F::finish(sums[group][4 * half + j / 2][i % 2 * 2 + j % 2]), shared_.rowScales[row],
                            shared_.factors[half][column + j]);
        };
        batch[i] = {
            origin.y + row, origin.x + half * kHalf + column, {y(0), y(1), y(2), y(3)}, {y(4), y(5), y(6), y(7)}};
      }
      if (!F::kIsInteger && epilogue.activation == Activation::Gelu) {
        for (EightResults& it : batch) it.low = gelu(it.low), it.high = gelu(it.high);
      }
      if (epilogue.isSwiglu()) {
        for (int i = 0; i < 2; ++i) {
          EightResults &gate = batch[i], &up = batch[2 + i];
          gate.low = swiglu(gate.low, up.low), gate.high = swiglu(gate.high, up.high), up.row = epilogue.rows;
        }
      }
      storeEights(epilogue, p_.out, batch);
    }
  }

  const TileParams<F>& p_;
  Shared<T>& shared_;
  const int2 origin_;  // The first result column, and the first row.
  Rows rows_;
  WeightCopier weights_[2];
  Slice<T> slices_[2];
  int stage_ = 0;
};

// A block's whole work.
template <class T, class Rows, class... More>
__device__ __forceinline__ void multiplyTile(const TileParams<typename T::Format>& p, const More&... more) {
  extern __shared__ uint4 memory[];
  Block<T, Rows> block(p, *reinterpret_cast<Shared<T>*>(memory), more...);
  ptx::enterGrid();
  block.run();
}

template <class T>
__global__ void __launch_bounds__(T::kThreads) portableGemm(const __grid_constant__ TileParams<typename T::Format> p) {
  multiplyTile<T, MatrixRows<T>>(p);
}

template <class T>
void addTile(const std::string& prefix) {
  addKernel(prefix + "." + std::to_string(T::kColumns), portableGemm<T>, {T::kThreads, sizeof(Shared<T>)});
}

// Registers `prefix`.COLUMNS. The steps are the fastest on an H100 that fit Ada's 99 KiB.
template <class F>
void addTiles(const std::string& prefix) {
  constexpr bool kTakesShortSteps = F::kParts == 1 && !F::kHasFp8Weights;
  constexpr int kStages = 1 + F::kParts;
  addTile<std::conditional_t<kTakesShortSteps, Tile<F, 128, 64, 4>, Tile<F, 128, 128, kStages>>>(prefix);
  if constexpr (!F::kHasFp8Weights) addTile<Tile<F, 256, 128, kStages>>(prefix);
}

}  // namespace warpfuse::portable
