// A chunk's rows of q, k or v in shared memory, as wgmma and ldmatrix read them.
#pragma once
#include <warpfuse/ptx/mma.cuh>

#include "chunks.cuh"

namespace warpfuse::chunked {

constexpr int kPanelColumns = 64;

// A run of rows of one head, from some column on.
struct Source {
  uint16_t* data;
  int64_t stride;
  int rows, columns;

  __device__ Source(const View<uint16_t, 3>& tensor, Rows run, int head, int size, int firstColumn)
      : data(tensor.at(run.first, head) + firstColumn),
        stride(tensor.strides[0]),
        rows(run.count),
        columns(size - firstColumn) {}
};

// 64 x 64 values, swizzled. Its columns go in pieces of eight.
struct alignas(1024) Panel {
  uint8_t bytes[kTokens * 128];

  // Row `top + row`, where `top` is a multiple of 8. As a constant it then costs no register.
  __device__ uint8_t* at(int top, int row, int piece) { return bytes + swizzled(row, piece) + 128 * top; }

  // By 128 threads. What the source lacks is zero, so the rows of other sequences never reach a product.
  __device__ void fetch(const Source& from) {
    eachPiece(from, [&](uint8_t* piece, const uint16_t* address, bool exists) {
      ptx::copyAsync(piece, exists ? address : from.data, exists ? 16 : 0);
    });
  }

  // A thread stores the pieces that it fetches, so a fetch may follow with no barrier.
  __device__ void store(const Source& to) {
    eachPiece(to, [&](const uint8_t* piece, uint16_t* address, bool exists) {
      if (exists) *reinterpret_cast<uint4*>(address) = *reinterpret_cast<const uint4*>(piece);
    });
  }

  // This lane's row for ldmatrix, to give a square's matrices downward or across first.
  __device__ uint8_t* downward(int row, int column) {
    return at(16 * row, threadIdx.x % 16, 2 * column + threadIdx.x / 16 % 2);
  }

  __device__ uint8_t* across(int row, int column) {
    return at(16 * row, threadIdx.x / 16 % 2 * 8 + threadIdx.x % 8, 2 * column + threadIdx.x / 8 % 2);
  }

 private:
  template <class Visit>
  __device__ void eachPiece(const Source& source, Visit visit) {
    const int piece = threadIdx.x % 8, row = threadIdx.x % 128 / 8;
#pragma unroll
    for (int top = 0; top < kTokens; top += 16) {
      visit(at(top, row, piece), source.data + (top + row) * source.stride + 8 * piece,
            top + row < source.rows && 8 * piece < source.columns);
    }
  }
};

// Rounds each pair of sums to the sum of two 16-bit pairs.
template <class T>
__device__ void splitPair(float first, float second, uint32_t& high, uint32_t& low) {
  high = packPair<T>(first, second);
  const float2 rounded = unpackPair<T>(high);
  low = packPair<T>(first - rounded.x, second - rounded.y);
}

}  // namespace warpfuse::chunked
