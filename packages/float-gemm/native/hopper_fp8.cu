#include <warpfuse/gemm/streamed.cuh>
#include <warpfuse/gemm/tiles.cuh>

#include "code_store.cuh"
#include "rotated_loop.cuh"

namespace warpfuse::tiles {
namespace {

template <int Columns>
using BlocksConfig = Config<TileShape<128, Columns>, PromotionLoop<Columns, true>>;

template <int Columns>
using RowsConfig = Config<TileShape<128, Columns>, PromotionLoop<Columns, false>>;

using WideBlocksConfig = Config<TileShape<128, 256>, RotatedLoop>;

struct CodesConfig : WideBlocksConfig {
  template <class Self>
  using Store = CodeStore<Self>;
};

WARPFUSE_KERNELS() {
  add<RowsConfig<128>>("hopper.rows");
  add<RowsConfig<256>>("hopper.rows");
  add<BlocksConfig<80>>("hopper.blocks");
  add<BlocksConfig<128>>("hopper.blocks");
  add<BlocksConfig<160>>("hopper.blocks");
  add<BlocksConfig<192>>("hopper.blocks");
  add<WideBlocksConfig>("hopper.blocks");
  add<CodesConfig>("hopper.codes");
  streamed::add<e4m3>("streamed.float8_e4m3fn");
}

}  // namespace
}  // namespace warpfuse::tiles
