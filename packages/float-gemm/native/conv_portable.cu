// A 3 x 3 convolution as a product whose rows are the result's pixels, and whose depth runs over taps and channels. The
// loader gathers each row from the image, so no matrix of patches is ever written.
#include <warpfuse/gemm/portable.cuh>

namespace warpfuse::portable {
namespace {

using F = Format<bfloat16>;
using T = Tile<F, 128, 64, 4>;

struct Image {
  View<const bfloat16, 3> pixels;
  uint32_t height, width;  // As the filter sees it: after any doubling.
  uint32_t channels, outWidth;
  int32_t stride, padding, doubles;
  WARPFUSE_FIELDS(pixels, height, width, channels, outWidth, stride, padding, doubles)
};

struct ConvParams {
  TileParams<F> product;
  Image image;
  WARPFUSE_FIELDS(product, image)
};

class Patches {
  using Copier = MatrixRows<T>;

 public:
  __device__ Patches(const TileParams<F>& p, int top, const Image& image) : image_(image) {
    for (int i = 0; i < Copier::kPasses; ++i) {
      const uint32_t pixel = min(top + Copier::kPassRows * i + Copier::row(), p.epilogue.rows - 1);
      corners_[i] = {int(pixel % image.outWidth) * image.stride - image.padding,
                     int(pixel / image.outWidth) * image.stride - image.padding};
    }
  }

  __device__ void copyLast(decltype(Stage<T>::a)& to, int step, int) const { copyNext(to, step); }

  __device__ void copyNext(decltype(Stage<T>::a)& to, int step) const {
    const uint32_t first = uint32_t(step * T::kStepBytes + 16 * Copier::piece()) / 2;  // Huge before the first step.
    const uint32_t tap = first / image_.channels;
#pragma unroll
    for (int i = 0; i < Copier::kPasses; ++i) {
      const uint32_t x = corners_[i].x + tap % 3, y = corners_[i].y + tap / 3;
      const bool isInside = tap < 9 && x < image_.width && y < image_.height;
      const bfloat16* pixel = image_.pixels.at(y >> image_.doubles, x >> image_.doubles);
      ptx::copyOrClearAsync(to.at(Copier::kPassRows * i, Copier::row(), Copier::piece()),
                            pixel + (first - tap * image_.channels), isInside);
    }
  }

 private:
  const Image& image_;
  int2 corners_[Copier::kPasses];
};

__global__ void __launch_bounds__(T::kThreads) convolve(const __grid_constant__ ConvParams p) {
  multiplyTile<T, Patches>(p.product, p.image);
}

WARPFUSE_KERNELS() { addKernel("conv3x3.portable.128", convolve, {T::kThreads, sizeof(Shared<T>)}); }

}  // namespace
}  // namespace warpfuse::portable
