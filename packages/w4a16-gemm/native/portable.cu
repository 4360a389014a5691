// Any number of tokens with `mma.sync`. A block shares up to 64 tokens in shared memory, and each of its warps
// multiplies them by 32 weight rows of its own. Blocks are persistent, and stream-K gives all the same number of steps.
// Copies run a few steps ahead of the products, also from one piece into the next.
#include <warpfuse/gemm/stream_k.cuh>
#include <warpfuse/ptx/grid.cuh>
#include <warpfuse/ptx/mma.cuh>
#include <warpfuse/warp.cuh>

#include "formats.cuh"
#include "warp_results.cuh"

namespace warpfuse::w4 {
namespace {

// As in planPortable.ts.
constexpr int kStepChunks = 4;
constexpr int kHalf = 16;
constexpr int kCodeRowBytes = kStepChunks * sizeof(Chunk);
constexpr int kWarpBytes = 2 * kHalf * kCodeRowBytes;
constexpr int kTokenBytes = kStepChunks * kChunk * 2;

struct PortableParams {
  View<const uint16_t, 2> a;
  Weight weight;
  FloatView<2> out;
  Epilogue epilogue;
  StreamKScheduler scheduler;
  int32_t prefetchBytes;  // Of each weight row, while the previous kernel runs.
  WARPFUSE_FIELDS(a, weight, out, epilogue, scheduler, prefetchBytes)
};

template <class WeightFormat, int Tokens>
struct Portable {
  using Format = WeightFormat;
  static constexpr int kTokens = Tokens;
  static constexpr int kWarps = Tokens == 16 ? 4 : 8;
  static constexpr int kStages = Tokens == 64 ? 3 : 4;
  static constexpr int kJoinBatch = Tokens == 64 ? 1 : Tokens == 32 ? 4 : 3;  // As many as there are registers for.
  static constexpr int kLeastBlocks = Tokens == 16 ? 4 : 1;
};

__device__ int lane() { return threadIdx.x % 32; }

// Shared memory is [stages, tokens, 256 bytes], then [warps, stages, 32 rows, 64 bytes]. Both are swizzled in pieces of
// 16 bytes, so that `ldmatrix` finds eight rows in different banks.
template <class Config>
struct Stages {
  uint8_t* tokens;
  uint8_t* codes;  // This warp's.

  __device__ Stages(uint8_t* memory, int warp)
      : tokens(memory), codes(memory + Config::kStages * (Config::kTokens * kTokenBytes + warp * kWarpBytes)) {}

  __device__ uint8_t* tokenPiece(int stage, int token, int piece) const {
    return tokens + (stage * Config::kTokens + token) * kTokenBytes + 16 * (piece ^ (token & 7));
  }

  __device__ uint8_t* chunk(int stage, int row, int index) const {
    return codes + stage * kWarpBytes + row * kCodeRowBytes + 16 * (index ^ (row >> 1 & 3));
  }
};

// Where a warp's part of a piece lies. Its rows go by eights: each product's upper rows, then its lower.
struct WarpTile {
  int firstColumn;
  int firstToken;

  template <class Config>
  __device__ static WarpTile of(const PortableParams& p, const Piece& piece, int warp) {
    const int2 place = p.scheduler.placeOf(piece);
    return {(place.x * Config::kWarps + warp) * p.epilogue.tileColumns(kHalf), place.y * Config::kTokens};
  }

  __device__ uint32_t row(const PortableParams& p, int eight, int index) const {
    return p.weight.rowOf(p.epilogue, firstColumn, kHalf, eight % 2, eight / 2 * 8 + index);
  }
};

// Walks the block's steps ahead of the products. A lane copies one chunk of four weight rows. Sixteen threads copy a
// token, and the block takes a multiple of 8 tokens at a time, so that each thread keeps its place in the swizzle.
template <class Config>
class Loader {
 public:
  __device__ Loader(const PortableParams& p, const Stages<Config>& stages, int warp)
      : p_(p),
        warp_(warp),
        memory_(stages.tokens),
        codesTarget_(kept(int(stages.chunk(0, lane() / 4, lane() % 4) - memory_))),
        tokenTarget_(kept(int(stages.tokenPiece(0, threadIdx.x / 16, threadIdx.x % 16) - memory_))),
        pieces_(p.scheduler, blockIdx.x) {
    startPiece(p.prefetchBytes);
  }

  // The copies have no branch, so that they can go between products. After the last step they read nothing.
  // Past the end of the depth, whatever is in the stage meets zeros.
  __device__ void copyCodes(int stage) const {
    const int chunk = kStepChunks * step_ + lane() % 4;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      ptx::copyAsyncIf(memory_ + codesTarget_ + stage * kWarpBytes + 8 * i * kCodeRowBytes,
                       p_.weight.chunkAt(rows_[i], chunk), chunk < endChunk_);
    }
  }

  __device__ void copyTokens(int stage) const {
    const int left = kStepChunks * step_ + int(threadIdx.x % 16 / 4) < endChunk_ ? tokensLeft_ : 0;
    const uint16_t* source = token_ + kStepChunks * kChunk * step_;
#pragma unroll
    for (int token = 0; token < Config::kTokens; token += 2 * Config::kWarps) {
      ptx::copyOrClearAsync(memory_ + tokenTarget_ + (stage * Config::kTokens + token) * kTokenBytes,
                            source + token * p_.a.strides[0], token < left);
    }
  }

  // Ends a step's group of copies.
  __device__ void advance() {
    ptx::commitCopies();
    if (kStepChunks * ++step_ >= endChunk_) startPiece(0);
  }

 private:
  __device__ void startPiece(int prefetchBytes) {
    Piece piece;
    if (!pieces_.next(piece)) return;
    step_ = piece.firstStep;
    endChunk_ = min(kStepChunks * piece.endStep, p_.weight.chunks);
    const WarpTile tile = WarpTile::of<Config>(p_, piece, warp_);
    for (int i = 0; i < 4; ++i) rows_[i] = tile.row(p_, i, lane() / 4);
    tokensLeft_ = kept(min(Config::kTokens, p_.epilogue.rows - tile.firstToken) - int(threadIdx.x / 16));
    token_ = kept(p_.a.at(tile.firstToken + int(threadIdx.x / 16)) + threadIdx.x % 16 * 8);

    const uint32_t row = tile.row(p_, lane() / 8, lane() % 8);
    p_.weight.prefetchCodes(row, kStepChunks * step_, min(prefetchBytes, kCodeRowBytes * (piece.endStep - step_)));
    p_.weight.prefetchScales<typename Config::Format>(row, kStepChunks * step_, endChunk_);
  }

  const PortableParams& p_;
  const int warp_;
  uint8_t* const memory_;
  const int codesTarget_;  // In stage 0, like the next.
  const int tokenTarget_;
  StreamKScheduler::Pieces pieces_;
  int step_ = 0;
  int endChunk_ = 0;
  uint32_t rows_[4] = {};
  const uint16_t* token_ = nullptr;  // This thread's piece of its first token, at step 0.
  int tokensLeft_ = 0;               // From that one on.
};

// Lane t of a quad has the `factors` of the step's chunk t, for each of the quad's four rows. `beside(chunk)` is work
// that the chunk's products hide.
template <class Config, class Beside>
__device__ void multiplyStep(float (&sums)[Config::kTokens], const Stages<Config>& stages, int stage,
                             const uint32_t (&factors)[4], Beside beside) {
  using Format = typename Config::Format;
  uint32_t words[2][4], ofChunk[2][4];
  auto readCodes = [&](int chunk) {
    ptx::loadMatrices(words[chunk % 2], stages.chunk(stage, lane(), chunk));
    for (int i = 0; i < 4; ++i) ofChunk[chunk % 2][i] = __shfl_sync(~0u, factors[i], chunk, 4);
  };
  readCodes(0);
#pragma unroll
  for (int chunk = 0; chunk < kStepChunks; ++chunk) {
    uint32_t fragments[2][8], a[Config::kTokens / 8][4];
    for (int i = 0; i < 2; ++i) widenChunk<Format>(fragments[i], words[chunk % 2] + 2 * i, ofChunk[chunk % 2] + 2 * i);
#pragma unroll
    for (int i = 0; i < Config::kTokens / 8; ++i)
      ptx::loadMatrices(a[i], stages.tokenPiece(stage, lane() % 8, 4 * chunk + lane() / 8) + 8 * i * kTokenBytes);
    if (chunk + 1 < kStepChunks) readCodes(chunk + 1);
    beside(chunk);
#pragma unroll
    for (int k = 0; k < 2; ++k) {
#pragma unroll
      for (int i = 0; i < Config::kTokens / 4; ++i) {
        const uint32_t* eight = a[i / 2] + 2 * k;
        ptx::multiply<typename Format::Element>(sums + 4 * i, fragments[i % 2] + 4 * k, eight[0], eight[1]);
      }
    }
  }
}

template <class Config>
__global__ void __launch_bounds__(32 * Config::kWarps, Config::kLeastBlocks)
    portable(const __grid_constant__ PortableParams p) {
  using Format = typename Config::Format;
  constexpr int kStages = Config::kStages;
  extern __shared__ __align__(128) uint8_t memory[];
  const int warp = warpIndex();
  const Stages<Config> stages(memory, warp);
  Loader<Config> loader(p, stages, warp);
  ptx::enterGrid();
#pragma unroll 1
  for (int stage = 0; stage < kStages - 1; ++stage) {
    loader.copyCodes(stage);
    loader.copyTokens(stage);
    loader.advance();
  }

  int stage = kStages - 1;  // The one that was multiplied last.
  Piece piece;
  for (StreamKScheduler::Pieces pieces(p.scheduler, blockIdx.x); pieces.next(piece);) {
    const WarpTile tile = WarpTile::of<Config>(p, piece, warp);
    uint32_t rows[4];
    StoredScales scales[4];  // A step ahead.
    for (int i = 0; i < 4; ++i) {
      rows[i] = tile.row(p, i, lane() / 4);
      scales[i] = Format::load(p.weight, rows[i], kStepChunks * piece.firstStep + lane() % 4);
    }
    WarpResults<Format, kWarpBytes> results;
    results.prepare(p.epilogue, tile.firstColumn);
    float sums[Config::kTokens] = {};
#pragma unroll 1
    for (int step = piece.firstStep; step < piece.endStep; ++step) {
      uint32_t factors[4];
      for (int i = 0; i < 4; ++i) factors[i] = Format::factorsOf(p.weight, scales[i]);
      ptx::waitForCopies<kStages - 2>();
      __syncthreads();
      const int spent = stage;
      stage = stage == kStages - 1 ? 0 : stage + 1;
      multiplyStep(sums, stages, stage, factors, [&](int chunk) {
        for (int i = 0; i < 4 && chunk == 0; ++i)
          scales[i] = Format::load(p.weight, rows[i], kStepChunks * (step + 1) + lane() % 4);
        if (chunk == 1) loader.copyCodes(spent);
        if (chunk == 2) loader.copyTokens(spent);
      });
      loader.advance();
    }

    if (tile.firstColumn >= p.epilogue.columns) continue;
    // The warp's codes of the last step are spent, and nothing is copied there before the next step's barrier.
    if (p.scheduler.isWhole(piece) ||
        p.scheduler.join<false, Config::kJoinBatch>(sums, piece, blockIdx.x, warp, Config::kWarps))
      results.store(p.epilogue, p.out, sums, tile.firstToken, reinterpret_cast<float*>(stages.chunk(stage, 0, 0)));
  }
  ptx::waitForCopies<0>();
}

template <class Config>
void add(const std::string& name) {
  addKernel(name + "." + std::to_string(Config::kTokens), portable<Config>, {32 * Config::kWarps});
}

WARPFUSE_KERNELS() {
  forEachFormat("portable", []<class Format>(Format, const std::string& name) {
    add<Portable<Format, 16>>(name);
    add<Portable<Format, 32>>(name);
    add<Portable<Format, 64>>(name);
  });
}

}  // namespace
}  // namespace warpfuse::w4
