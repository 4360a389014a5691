// Carries a state through its sequence's chunks. A block has 64 value columns of one head. One warpgroup holds them
// transposed, 16 for each warp, as the sums of a product. Every result is then the left operand of the next product as
// it lies, and never leaves the registers. The other warpgroup moves the chunks in and the outputs out.
//
// `Products` is the Hopper or the portable way to multiply. If `kIsAsync`, a product still runs when its call returns,
// and `finish<Pending>(sums)` waits for all but the latest `Pending`.
#pragma once
#include <warpfuse/ptx/barrier.cuh>
#include <warpfuse/ptx/grid.cuh>

#include "panel.cuh"

namespace warpfuse::chunked {

constexpr int kScanThreads = 256;

// A warp's 16 value columns by a chunk's tokens.
using TokenSums = float[kTokens / 2];
using TokenPairs = uint32_t[kTokens / 4];

template <int Keys, class Triangles>
struct Stage {
  Panel keys[Keys / kPanelColumns], queries[Keys / kPanelColumns];
  Panel values;  // The outputs take their place.
  Triangles triangles;
  Factors factors;
};

// A block's work.
struct Column {
  Chunks chunks;
  const Record* records;
  int head, firstValue;
};

// The warpgroups meet at different instructions, which an aligned barrier does not allow.
__device__ inline void meetBlock() { __barrier_sync(0); }

template <class Products>
class Scan {
  using T = typename Products::Element;
  using Stage = typename Products::Stage;
  static constexpr int kKeys = Products::kKeys, kStages = Products::kStages;

 public:
  __device__ Scan(const Params& p, const Column& column, Stage* stages) : p_(p), column_(column), stages_(stages) {}

  // The warpgroups meet once for each chunk: it has landed, and the one before it is done. With one stage those are
  // two meetings.
  __device__ void move() const {
    constexpr int kLag = kStages > 1;
    for (int chunk = 0; chunk < kStages - kLag; ++chunk) fetch(chunk);
    for (int done = -kLag; done < column_.chunks.count(); ++done) {
      ptx::waitForCopies<kStages - kLag - 1>();
      Products::publish();
      meetBlock();
      if constexpr (kStages == 1) meetBlock();
      if (done >= 0) stages_[done % kStages].values.store(valuesOf(p_.out, done));
      fetch(done + kStages);
    }
  }

  __device__ void compute(int64_t slot) const {
    float state[kKeys / 2] = {};
    eachOfState(slot, [&](int i, const auto& stored) { state[i] = stored; });
    const Chunks& chunks = column_.chunks;
    int chunk = 0;
#pragma unroll 1
    for (int part = chunks.kept.tokens == 0; part < 2; ++part) {
      for (const int end = part == 0 ? chunks.untilKept() : chunks.count(); chunk < end; ++chunk) {
        meetBlock();
        advance(state, stages_[chunk % kStages], recordOf(chunk));
        if constexpr (kStages == 1) meetBlock();
      }
      if (part == 1 && kStages > 1) meetBlock();
      eachOfState(part == 0 ? chunks.kept.slot : slot, [&](int i, auto& stored) { stored = state[i]; });
    }
  }

 private:
  __device__ const Record& recordOf(int chunk) const { return column_.records[int64_t(chunk) * p_.heads]; }

  __device__ Source valuesOf(const View<uint16_t, 3>& tensor, int chunk) const {
    return {tensor, column_.chunks[chunk], column_.head, p_.values, column_.firstValue};
  }

  __device__ void fetch(int chunk) const {
    if (chunk < column_.chunks.count()) {
      Stage& stage = stages_[chunk % kStages];
      const Rows rows = column_.chunks[chunk];
      const int keyHead = column_.head / p_.headsPerKey(), thread = threadIdx.x % 128;
#pragma unroll
      for (int i = 0; i < kKeys / kPanelColumns; ++i) {
        stage.keys[i].fetch({p_.k, rows, keyHead, p_.keys, i * kPanelColumns});
        stage.queries[i].fetch({p_.q, rows, keyHead, p_.keys, i * kPanelColumns});
      }
      stage.values.fetch(valuesOf(p_.v, chunk));
      Products::fetch(stage, recordOf(chunk));
      if (thread < sizeof(Factors) / 16) {
        ptx::copyAsync(reinterpret_cast<uint4*>(&stage.factors) + thread,
                       reinterpret_cast<const uint4*>(&recordOf(chunk).factors) + thread, 16);
      }
    }
    ptx::commitCopies();
  }

  // `visit(i, stored)` pairs this thread's sums with their places in a slot.
  template <class Visit>
  __device__ void eachOfState(int64_t slot, Visit visit) const {
    const int value = column_.firstValue + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
    // The shuffle keeps every place's offset from being held in registers through all chunks.
    const int64_t nextKey = __shfl_sync(~0u, p_.state.strides[2], 0), nextValue = p_.state.strides[3];
    const int keys = value < p_.values ? p_.keys : 0;
    auto walk = [&](auto* stored) {
#pragma unroll
      for (int i = 0; i < kKeys / 2; i += 4, stored += 8 * nextKey) {
        if (2 * i >= keys) continue;
        visit(i, stored[0]), visit(i + 1, stored[nextKey]);
        visit(i + 2, stored[8 * nextValue]), visit(i + 3, stored[8 * nextValue + nextKey]);
      }
    };
    void* first = p_.state.at(slot, column_.head, threadIdx.x % 4 * 2, value);
    if (p_.state.dtype == DType::Float32) {
      walk(static_cast<float*>(first));
    } else {
      walk(static_cast<bfloat16*>(first));
    }
  }

  // Those of the two tokens in pair `i`.
  static __device__ float2 factorsOf(const float* factors, int i) {
    return reinterpret_cast<const float2*>(factors)[i / 2 * 4 + threadIdx.x % 4];
  }

  __device__ void advance(float (&state)[kKeys / 2], Stage& stage, const Record& record) const {
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    Products products{stage, record, p_.keys};
    TokenSums recalled, outputs, updates;
    TokenPairs residuals, high, low;

    products.read(recalled, outputs, state);
#pragma unroll
    for (int i = 0; i < kSide; ++i) ptx::loadMatricesTransposed(&residuals[4 * i], stage.values.across(i, warp));
    products.template finish<1>(recalled);
#pragma unroll
    for (int i = 0; i < kTokens / 4; ++i) {
      const float2 value = unpackPair<T>(residuals[i]), factor = factorsOf(stage.factors.keys, i);
      residuals[i] = packPair<T>(value.x - factor.x * recalled[2 * i], value.y - factor.y * recalled[2 * i + 1]);
    }

    auto startUpdates = [&] {
      products.update(updates, residuals);
      // Any earlier, and ptxas would wait for all products first.
#pragma unroll
      for (float& it : state) it *= stage.factors.decay;
    };
    auto startState = [&] {
      products.template finish<1>(updates);
#pragma unroll
      for (int i = 0; i < kTokens / 4; ++i) splitPair<T>(updates[2 * i], updates[2 * i + 1], high[i], low[i]);
      products.write(state, high, low);
    };
    auto startOutputs = [&] {
      products.template finish<1>(outputs);
#pragma unroll
      for (int i = 0; i < kTokens / 4; ++i) {
        const float2 factor = factorsOf(stage.factors.queries, i);
        outputs[2 * i] *= factor.x, outputs[2 * i + 1] *= factor.y;
      }
      products.mix(outputs, residuals);
    };
    auto storeOutputs = [&] {
      products.template finish<1>(outputs);
#pragma unroll
      for (int i = 0; i < kTokens / 4; ++i) {
        auto* piece = reinterpret_cast<uint32_t*>(stage.values.at(i / 2 * 8, lane / 4, 2 * warp + i % 2));
        piece[lane % 4] = ptx::transposeMatrix(packPair<T>(outputs[2 * i], outputs[2 * i + 1]));
      }
    };
    // In turns, the outputs' steps lie under the state's products. One after the other, they take fewer registers.
    if constexpr (Products::kIsAsync) {
      startUpdates(), startOutputs(), startState(), storeOutputs();
    } else {
      startOutputs(), storeOutputs(), startUpdates(), startState();
    }
    products.template finish<0>(state);
  }

  const Params& p_;
  const Column& column_;
  Stage* stages_;
};

template <class Products>
__global__ void __launch_bounds__(kScanThreads, 1) scan(const __grid_constant__ Params p) {
  extern __shared__ __align__(1024) uint8_t memory[];
  auto* stages = reinterpret_cast<typename Products::Stage*>(memory);
  Products::prepare(stages);
  ptx::enterGrid();

  const uint32_t parts = (p.values + kPanelColumns - 1) / kPanelColumns, pair = blockIdx.x / parts;
  const int sequence = pair / p.heads, head = pair % p.heads;
  const Chunks chunks = p.chunksOf(sequence);
  const int64_t before = p.chunksBefore(sequence);
  // Only sequences that share rows can have more chunks than there are records.
  if (chunks.count() == 0 || before + chunks.count() > p.capacity) return;

  const Column column{chunks, p.records + before * p.heads + head, head, int(blockIdx.x % parts) * kPanelColumns};
  if (warpIndex() < 4) {
    Scan<Products>(p, column, stages).compute(p.sequences.startOf(sequence).slot);
  } else {
    Scan<Products>(p, column, stages).move();
  }
}

template <class Products>
void addScan(const std::string& name) {
  addKernel("scan." + name, scan<Products>, {kScanThreads, Products::kStages * sizeof(typename Products::Stage)});
}

}  // namespace warpfuse::chunked
