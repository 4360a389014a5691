// Two ways for a block to load its state and to store it after each token. A barrier lies between a load's two halves.
#pragma once
#include <warpfuse/ptx/mma.cuh>

#include "state_tile.cuh"

namespace warpfuse {

// Straight from registers: the least latency, but a warp writes short pieces of many rows.
template <class Tile>
struct DirectSnapshots {
  const Tile& tile;
  typename Tile::Stored loaded;

  __device__ DirectSnapshots(const Tile& tile, void*) : tile(tile) {}

  __device__ void beginLoad(int64_t slot) { loaded = tile.load(slot); }
  __device__ void beforeBarrier() {}
  __device__ typename Tile::Stored finishLoad() { return loaded; }
  __device__ void store(int64_t slot, const typename Tile::Stored& stored) { tile.store(slot, stored); }
  __device__ void storeOnce(int64_t slot, const typename Tile::Stored& stored) { tile.store(slot, stored); }
};

// Through shared memory, so that each instruction covers 256 or 512 consecutive bytes. DRAM takes that several
// percent faster. The block's tile is whole, and its rows are aligned to 16 bytes. Two buffers need one barrier a
// token.
template <class Tile>
class GatheredSnapshots {
 public:
  __device__ GatheredSnapshots(const Tile& tile, void* buffers) : p_(tile.p), buffers_(static_cast<char*>(buffers)) {
    const uint32_t rowBytes = (Tile::kIsByKey ? Tile::kKeys : p_.blockValues) * kItem;
    auto offsetOfRow = [&](uint32_t row) { return row * rowBytes + row / 4 * kPadding; };
    const uint32_t keyRows = 4 * Tile::kKeyLanes;
    own_ = Tile::kIsByKey ? offsetOfRow(tile.column) + Tile::firstKey(0) * kItem
                          : offsetOfRow(Tile::firstKey(0)) + tile.column * kItem;
    patchStep_ = Tile::kIsByKey ? keyRows * kItem : offsetOfRow(keyRows);
    rowBytes_ = rowBytes;

    const uint32_t row = 16 * threadIdx.x / rowBytes, byte = 16 * threadIdx.x % rowBytes,
                   rowsAtOnce = 16 * blockDim.x / rowBytes;
    const int64_t rowStride = p_.state.strides[Tile::kIsByKey ? 3 : 2] * kItem;
    piece_ = offsetOfRow(row) + byte;
    pieceStep_ = offsetOfRow(rowsAtOnce);
    global_ = static_cast<char*>(p_.state.data) + row * rowStride + byte +
              (tile.place.head * p_.state.strides[1] + tile.place.firstValue * p_.state.strides[3]) * kItem;
    globalStep_ = rowsAtOnce * rowStride;
  }

  __device__ void beginLoad(int64_t slot) {
    forEachPiece(slot, [](char* global, char* shared) { ptx::copyAsync(shared, global, 16); });
    ptx::commitCopies();
  }

  __device__ void beforeBarrier() { ptx::waitForCopies<0>(); }

  __device__ typename Tile::Stored finishLoad() {
    typename Tile::Stored stored;
#pragma unroll
    for (int at = 0; at < 4 * Tile::kPatches; ++at) stored.vectors[at / 4][at % 4] = ownVector(at);
    return stored;
  }

  __device__ void store(int64_t slot, const typename Tile::Stored& stored) {
    buffer_ ^= Tile::kKeys * (p_.blockValues * kItem + kPadding / 4);
    storeOnce(slot, stored);
  }

  // The only store after a load needs no second buffer: each thread overwrites just what it read itself.
  __device__ void storeOnce(int64_t slot, const typename Tile::Stored& stored) {
#pragma unroll
    for (int at = 0; at < 4 * Tile::kPatches; ++at) ownVector(at) = stored.vectors[at / 4][at % 4];
    __syncthreads();
    forEachPiece(slot, [](char* global, char* shared) {
      __stcs(reinterpret_cast<uint4*>(global), *reinterpret_cast<uint4*>(shared));
    });
  }

 private:
  static constexpr uint32_t kItem = Tile::kIsRounded ? 2 : 4;
  // After every four rows, so that the lanes that hold different keys write to different banks.
  static constexpr uint32_t kPadding = Tile::kIsByKey ? 0 : Tile::kValues * kItem;

  __device__ auto& ownVector(int at) const {
    using Four = std::conditional_t<Tile::kIsRounded, uint2, float4>;
    return *reinterpret_cast<Four*>(buffers_ + buffer_ + own_ + at / 4 * patchStep_ + at % 4 * rowBytes_);
  }

  // The thread's 16-byte pieces of the block's tile, in the order of memory.
  template <class Visit>
  __device__ void forEachPiece(int64_t slot, Visit visit) const {
    char* global = global_ + slot * p_.state.strides[0] * kItem;
#pragma unroll
    for (int i = 0; i < Tile::kValues * Tile::kKeys * kItem / 512; ++i, global += globalStep_) {
      visit(global, buffers_ + buffer_ + piece_ + i * pieceStep_);
    }
  }

  const Params& p_;
  char *buffers_, *global_;
  int64_t globalStep_;
  uint32_t own_, patchStep_, rowBytes_, piece_, pieceStep_;
  uint32_t buffer_ = 0;  // The offset of the one in use.
};

}  // namespace warpfuse
