// Attention on Hopper: persistent blocks of one producer and two consumer warpgroups, each with 64 rows of a tile.
// The two take turns at the tensor cores, so that one's softmax runs under the other's products.
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/wgmma.cuh>

#include "hopper_stages.cuh"
#include "softmax.cuh"

namespace warpfuse {
namespace {

constexpr int kThreads = 32 * kConsumerWarps + 128;

// Named barriers, one of each for each warpgroup.
constexpr int kTurnBarrier = 1, kTailBarrier = 3;

template <class T, int HeadSize>
class Consumer {
 public:
  __device__ Consumer(const HopperParams& p, Stages<T, HeadSize>& stages, int warp)
      : p_(p), stages_(stages), warp_(warp) {}

  __device__ void run() {
    scale_ = p_.problem.scoreScale();
    if (group() == 1) passTurn();
    for (uint32_t position = 0;; ++position) {
      const Work& work = stages_.works[stages_.workRing.waitUntilFull(position)];
      if (uniform(work.head) < 0) break;
      Softmax<T> softmax;
      Outputs outputs = {};
      if (uniform(work.firstTile < work.endTile)) attend(work, softmax, outputs);
      storeRows(p_.problem, work, 16 * warp_, softmax, outputs, stages_.staging[warp_]);
      __syncwarp();
      stages_.workRing.release(position);
    }
    if (group() == 0) takeTurn();
  }

 private:
  static constexpr bool kIsFp8 = sizeof(T) == 1;
  static constexpr int kScoreSteps = HeadSize * sizeof(T) / 32, kValueSteps = kTileKeys * sizeof(T) / 32;

  struct Registers {
    float scores[kTileKeys / 2];
    uint32_t weights[4 * kValueSteps];
    // The FP8 accumulator drops small terms, so each tile's product stands alone and is added in FP32.
    Outputs product = {};
    float productCorrection[2] = {}, weightsCorrection[2];
  };

  // Scores for one tile are computed while the tile before it multiplies V. Tiles run from the last to the first.
  __device__ void attend(const Work& work, Softmax<T>& softmax, Outputs& outputs) {
    const Mask mask(p_.problem, work, 16 * warp_);
    const int firstTile = uniform(work.firstTile);
    int tile = uniform(work.endTile) - 1;
    Registers r;
    auto weigh = [&] {
      if (uniform(mask.hidesAny(tile * kTileKeys, kTileKeys))) mask.apply(r.scores, tile * kTileKeys);
      softmax.update(r.scores, scale_);
    };
    auto roundWeights = [&] {
      Softmax<T>::round(r.weights, r.scores);
      r.weightsCorrection[0] = softmax.correction[0], r.weightsCorrection[1] = softmax.correction[1];
    };

    stages_.queryRing.waitUntilFull(queries_);
    takeTurn();
    scoreAsync(r, position_);
    passTurn();
    finishScores<0>(r, position_, tile == firstTile);
    weigh();
    roundWeights();
    if constexpr (!kIsFp8) clearValueTail(work, tile);

    while (--tile >= firstTile) {
      takeTurn();
      scoreAsync(r, position_ + 1);
      accumulateAsync(r, outputs);
      passTurn();
      finishScores<1>(r, position_ + 1, tile == firstTile);
      weigh();
      keepSoftmaxEarly(r);
      finishAccumulating(r, outputs);
      if constexpr (!kIsFp8) softmax.rescale(outputs);
      roundWeights();
    }

    takeTurn();
    accumulateAsync(r, outputs);
    passTurn();
    finishAccumulating(r, outputs);
    addProduct(r, outputs);
  }

  static __device__ uint32_t offsetOfStep(int step) { return step / 4 * sizeof(Panel) + step % 4 * 32; }

  __device__ void scoreAsync(Registers& r, uint32_t position) {
    const ptx::SharedMatrix queries(stages_.queries[0] + group() * sizeof(Panel) / 2);
    const ptx::SharedMatrix keys(stages_.keys[stages_.keyRing.waitUntilFull(position)]);
    ptx::beginProducts();
#pragma unroll
    for (int i = 0; i < kScoreSteps; ++i) {
      ptx::multiplyAsync<T>(r.scores, queries + offsetOfStep(i), keys + offsetOfStep(i), i > 0);
    }
    ptx::commitProducts();
  }

  template <int Pending>
  __device__ void finishScores(Registers& r, uint32_t position, bool isLast) {
    ptx::waitForProducts<Pending>();
    ptx::pin(r.scores);
    stages_.keyRing.release(position, p_.clusterSize);
    if (isLast) stages_.queryRing.release(queries_++);
  }

  __device__ void accumulateAsync(Registers& r, Outputs& outputs) {
    addProduct(r, outputs);
    const ptx::SharedMatrix values(stages_.values[stages_.valueRing.waitUntilFull(position_)], sizeof(Panel));
    ptx::beginProducts();
#pragma unroll
    for (int i = 0; i < kValueSteps; ++i) {
      if constexpr (kIsFp8) {
        ptx::multiplyAsync<T>(r.product, &r.weights[4 * i], values + 32 * i, i > 0);
      } else {
        ptx::multiplyAsync<T, true>(outputs, &r.weights[4 * i], values + 16 * 128 * i, true);
      }
    }
    ptx::commitProducts();
  }

  // ptxas lifts the next wait above the softmax, which then overlaps nothing, unless a loop lies between them.
  // This one ends at once: the stage is already full.
  __device__ void keepSoftmaxEarly(Registers& r) {
    ptx::pin(r.scores);
    stages_.valueRing.waitUntilFull(position_);
  }

  __device__ void finishAccumulating(Registers& r, Outputs& outputs) {
    ptx::waitForProducts<0>();
    ptx::pin(kIsFp8 ? r.product : outputs);
    stages_.valueRing.release(position_++, p_.clusterSize);
    r.productCorrection[0] = r.weightsCorrection[0], r.productCorrection[1] = r.weightsCorrection[1];
  }

  // Put off until the next scores are being computed, which hides it.
  static __device__ void addProduct(Registers& r, Outputs& outputs) {
    if constexpr (kIsFp8) {
      ptx::pin(r.product);
#pragma unroll
      for (int i = 0; i < kValueSize / 2; ++i)
        outputs[i] = fmaf(outputs[i], r.productCorrection[i / 2 % 2], r.product[i]);
      ptx::pin(outputs);
    }
  }

  // TMA clips at the tensor's end, not the sequence's, and a weight of 0 times NaN is NaN. Each warpgroup clears the
  // whole tail, so neither waits for the other.
  __device__ void clearValueTail(const Work& work, int tile) {
    const int rows = work.keys.length - tile * kTileKeys;
    if (uniform(rows >= kTileKeys || work.keys.first + work.keys.length == p_.problem.keys.rows)) return;
    auto& stage = stages_.values[stages_.valueRing.waitUntilFull(position_)];
#pragma unroll 1
    for (int row = rows + threadIdx.x % 128 / 16; row < kTileKeys; row += 8) {
      reinterpret_cast<uint4*>(stage[threadIdx.x / 8 % 2] + 128 * row)[threadIdx.x % 8] = {};
    }
    ptx::fenceForAsyncReads();
    ptx::syncNamed(kTailBarrier + group(), 128);
  }

  __device__ void takeTurn() const { ptx::syncNamed(kTurnBarrier + group(), 256); }
  __device__ void passTurn() const { ptx::arriveNamed(kTurnBarrier + 1 - group(), 256); }
  __device__ int group() const { return warp_ / 4; }

  // Tells the compiler that every lane has the same value.
  static __device__ int uniform(int value) { return __shfl_sync(~0u, value, 0); }
  static __device__ bool uniform(bool value) { return __any_sync(~0u, value); }

  const HopperParams& p_;
  Stages<T, HeadSize>& stages_;
  const int warp_;
  float scale_;
  uint32_t queries_ = 0, position_ = 0;
};

template <class T, int HeadSize>
__global__ void __launch_bounds__(kThreads, 1) hopperAttention(const __grid_constant__ HopperParams p) {
  extern __shared__ __align__(1024) uint8_t memory[];
  auto& stages = *reinterpret_cast<Stages<T, HeadSize>*>(memory);
  const int warp = warpIndex();
  if (threadIdx.x == 0) {
    stages.initialize(p.clusterSize);
    for (const CUtensorMap* map : {&p.q, &p.k, &p.kTail, &p.v}) ptx::prefetchDescriptor(*map);
  }
  ptx::publishBarriers();
  ptx::enterGrid();

  if (warp >= kConsumerWarps) {
    ptx::shrinkRegistersTo<40>();
    if (threadIdx.x == 32 * kConsumerWarps) Producer<T, HeadSize>(p, stages).run();
  } else {
    ptx::growRegistersTo<232>();
    Consumer<T, HeadSize>(p, stages, warp).run();
  }
  // A block must outlive its partner's arrivals at its barriers.
  __syncwarp();
  if (p.clusterSize > 1) ptx::meetCluster();
}

template <class T>
void addDType(const std::string& name) {
  addKernel("hopper." + name + ".192", hopperAttention<T, 192>, {kThreads, sizeof(Stages<T, 192>)});
  addKernel("hopper." + name + ".128", hopperAttention<T, 128>, {kThreads, sizeof(Stages<T, 128>)});
}

WARPFUSE_KERNELS() {
  addDType<bfloat16>("bfloat16");
  addDType<float16>("float16");
  addDType<__nv_fp8_e4m3>("float8_e4m3fn");
}

}  // namespace
}  // namespace warpfuse
