// Block scales on their way to the warps of the streamed GEMM. They travel eight steps at a time: a row's scales for
// one step would each cost a sector of their own, and that takes longer than the step's products.
#pragma once
#include <warpfuse/gemm/epilogue.cuh>
#include <warpfuse/ring.cuh>

namespace warpfuse {

// `Rows` of the activations, and `Blocks` scales of the weights. Each side has a `position`: the stages it has passed.
template <int Rows, int Blocks>
struct ScaleRing {
  static constexpr int kSteps = 8;

  // Its length keeps the steps apart in the banks.
  struct Step {
    alignas(16) float rows[Rows], blocks[Blocks / 8 * 8 + 4];
  } stages[2][kSteps];
  Ring<2> ring;

  __device__ void initialize(uint32_t readers) { ring.initialize(32, readers); }

  // For one warp. `ofBlock(i, step)` is the address of a weight scale.
  template <class OfBlock>
  __device__ void load(uint32_t& position, const BlockScales& scales, const Epilogue& epilogue, int firstRow,
                       int firstStep, int endStep, OfBlock ofBlock) {
    const int lane = threadIdx.x % 32;
    const bool areStepsDense = scales.a.strides[1] == 1;
    for (int first = firstStep; first < endStep; first += kSteps, ++position) {
      ptx::Barrier& landed = ring.waitUntilEmpty(position);
      Step* stage = stages[ring.stageOf(position)];
#pragma unroll 1
      for (uint32_t i = lane; i < kSteps * Blocks; i += 32)
        ptx::copyWordAsync(stage[i % kSteps].blocks + i / kSteps,
                           ofBlock(i / kSteps, min(first + int(i % kSteps), endStep - 1)));
#pragma unroll 4
      for (uint32_t i = lane; i < kSteps * Rows; i += 32) {
        const int step = areStepsDense ? i % kSteps : i / Rows, row = areStepsDense ? i / kSteps : i % Rows;
        ptx::copyWordAsync(stage[step].rows + row,
                           scales.ofRow(epilogue, firstRow + row, min(first + step, endStep - 1)));
      }
      landed.arriveAfterCopies();
    }
  }

  // A warp calls `use(const Step&)` for each of a piece's `steps` in turn.
  template <class Use>
  __device__ void read(uint32_t& position, uint32_t step, uint32_t steps, Use use) {
    if (step % kSteps == 0) ring.waitUntilFull(position);
    use(stages[ring.stageOf(position)][step % kSteps]);
    if (step % kSteps == kSteps - 1 || step == steps - 1) {
      __syncwarp();
      ring.release(position++);
    }
  }
};

}  // namespace warpfuse
