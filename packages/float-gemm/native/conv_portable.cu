// A 3 x 3 convolution as a product whose rows are the result's pixels, and whose depth runs over taps and channels. The
// loader gathers each row from the image, so no matrix of patches is ever written.
#include <warpfuse/gemm/portable.cuh>

namespace warpfuse::portable {
namespace {

using F = Format<bfloat16>;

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

class PatchLoader : public Loader<F> {
 public:
  __device__ PatchLoader(const TileParams<F>& p, int2 origin, const Image& image) : Loader(p, origin), image_(image) {
    for (int i = 0; i < 4; ++i) {
      const uint32_t pixel = min(origin.y + 32 * i + row(), p.epilogue.rows - 1);
      corners_[i] = {int(pixel % image.outWidth) * image.stride - image.padding,
                     int(pixel / image.outWidth) * image.stride - image.padding};
    }
  }

  __device__ void load(Shared<F>& shared, int step) const {
    const uint32_t first = (step * kStepBytes + 16 * piece()) / sizeof(bfloat16), tap = first / image_.channels;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t x = corners_[i].x + tap % 3, y = corners_[i].y + tap / 3;
      const bool isInside = tap < 9 && x < image_.width && y < image_.height;
      const bfloat16* source =
          isInside ? image_.pixels.at(y >> image_.doubles, x >> image_.doubles) + (first - tap * image_.channels)
                   : image_.pixels.data;
      ptx::copyAsync(&shared.a[step % kStages][0].at(32 * i + row(), piece()), source, isInside ? 16 : 0);
    }
    copy(shared.weights[step % kStages], weights_, step * kStepBytes, weightBytes_);
    ptx::commitCopies();
  }

 private:
  const Image& image_;
  int2 corners_[4];
};

__global__ void __launch_bounds__(kThreads) convolve(const __grid_constant__ ConvParams p) {
  multiplyTile<F, PatchLoader>(p.product, p.image);
}

WARPFUSE_KERNELS() { addKernel("conv3x3.portable", convolve, {kThreads, sizeof(Shared<F>)}); }

}  // namespace
}  // namespace warpfuse::portable
