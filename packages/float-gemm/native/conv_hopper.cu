// A convolution on the tiled Hopper GEMM. A tile's rows are a patch of 8 x 16 pixels, with one line for each warp,
// and its depth runs over taps and channels. TMA fetches the patch moved by each tap, with zeros outside the image.
#include <warpfuse/gemm/tiles.cuh>

namespace warpfuse::tiles {
namespace {

constexpr int kPatchWidth = 16;
constexpr int kPatchHeight = 8;
constexpr int kRows = kPatchWidth * kPatchHeight;

struct Patches {
  uint32_t height, width, across;     // `across` counts patches.
  uint32_t channels, paddedChannels;  // Each tap takes whole steps.
  uint32_t side;                      // Of the filter.
  int32_t top, left;                  // Of the first tap, from the result's pixel.
  WARPFUSE_FIELDS(height, width, across, channels, paddedChannels, side, top, left)

  __device__ int2 pixelOf(uint32_t row) const {
    const uint32_t patch = row / kRows;
    return {int(patch % across * kPatchWidth), int(patch / across * kPatchHeight + row % kRows / kPatchWidth)};
  }

  __device__ void load(void* box, const CUtensorMap& image, int depth, int row, ptx::Barrier& landed) const {
    const int tap = depth / paddedChannels, down = side == 2 ? tap / 2 : tap / 3;
    const int2 pixel = pixelOf(row);
    const int32_t at[] = {depth - tap * int(paddedChannels), pixel.x + left + tap - down * int(side),
                          pixel.y + top + down};
    ptx::loadBox(box, image, at, landed);
  }

  // Past its own channels a step takes the next tap's weights, which meet zeros.
  __device__ int weightDepthOf(int depth) const { return depth - depth / paddedChannels * (paddedChannels - channels); }

  __device__ int resultRowOf(int row) const {
    const int2 pixel = pixelOf(row);
    return min(uint32_t(pixel.y), height) * width + pixel.x;
  }

  __device__ void store(const CUtensorMap& out, int2 corner, const void* box) const {
    ptx::storeBox(out, {corner.x, int(corner.y % width), int(corner.y / width)}, box);
  }
};

struct ConvParams {
  Params<StreamKScheduler> gemm;
  Patches patches;
  WARPFUSE_FIELDS(gemm, patches)
};

template <int Columns>
struct ConvConfig : PlainConfig<bfloat16, Columns> {
  using Rows = Patches;
};

template <int Columns>
__global__ void __launch_bounds__(ConvConfig<Columns>::Tile::kThreads, 1)
    convolve(const __grid_constant__ ConvParams p) {
  multiplyTiles<ConvConfig<Columns>>(p.gemm, p.patches);
}

struct FoldParams {
  View<const bfloat16, 2> filters;  // [N, 9 C]
  View<bfloat16, 3> folded;         // [4, N, 4 C]
  uint32_t channels;
  WARPFUSE_FIELDS(filters, folded, channels)
};

// In an image whose pixels are repeated 2 x 2, the nine taps see only four. For each place within a repeated pixel this
// adds up the taps that see the same one.
__global__ void foldFilters(const __grid_constant__ FoldParams p) {
  const int output = blockIdx.x, place = blockIdx.y / 4, target = blockIdx.y % 4;
  ptx::enterGrid();
  for (uint32_t channel = threadIdx.x; channel < p.channels; channel += blockDim.x) {
    float sum = 0;
    for (int tap = 0; tap < 9; ++tap) {
      if ((tap / 3 + 1 - place / 2) / 2 != target / 2 || (tap % 3 + 1 - place % 2) / 2 != target % 2) continue;
      sum += float(*p.filters.at(output, tap * p.channels + channel));
    }
    *p.folded.at(place, output, target * p.channels + channel) = sum;
  }
}

WARPFUSE_KERNELS() {
  add<ConvConfig<128>>("conv3x3.hopper", convolve<128>);
  add<ConvConfig<256>>("conv3x3.hopper", convolve<256>);
  addKernel("conv3x3.fold", foldFilters, {128});
}

}  // namespace
}  // namespace warpfuse::tiles
