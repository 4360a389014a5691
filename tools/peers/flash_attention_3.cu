// FlashAttention 3's forward pass on dense [batch, rows, heads, columns] tensors, with its own choice of tile, cluster
// and scheduler. tools/peers/build-flash-attention compiles it.
#include <flash_fwd_launch_template.h>

// `tensors` is q, k, v, out, lse and a zeroed counter. Queries and keys are equally many.
extern "C" int run(void** tensors, int batch, int rows, int heads, int keyHeads, int size, int valueSize, int isCausal,
                   int isFp8, cudaStream_t stream) {
  Flash_fwd_params p = {};
  p.q_ptr = tensors[0], p.k_ptr = tensors[1], p.v_ptr = tensors[2], p.o_ptr = tensors[3];
  p.softmax_lse_ptr = tensors[4], p.tile_count_semaphore = static_cast<int*>(tensors[5]);
  p.b = p.b_k = batch, p.h = heads, p.h_k = keyHeads, p.d = size, p.dv = valueSize, p.seqlen_q = p.seqlen_k = rows;
  auto dense = [&](int64_t& ofHead, int64_t& ofRow, int64_t& ofBatch, int count, int columns) {
    ofHead = columns, ofRow = count * ofHead, ofBatch = rows * ofRow;
  };
  dense(p.q_head_stride, p.q_row_stride, p.q_batch_stride, heads, size);
  dense(p.k_head_stride, p.k_row_stride, p.k_batch_stride, keyHeads, size);
  dense(p.v_head_stride, p.v_row_stride, p.v_batch_stride, keyHeads, valueSize);
  dense(p.o_head_stride, p.o_row_stride, p.o_batch_stride, heads, valueSize);
  p.v_dim_stride = p.num_splits = 1, p.scale_softmax = 1 / sqrtf(size);
  p.is_causal = isCausal, p.window_size_left = rows - 1, p.window_size_right = isCausal ? 0 : rows - 1;
  cudaDeviceGetAttribute(&p.num_sm, cudaDevAttrMultiProcessorCount, 0);

  using cutlass::bfloat16_t, cutlass::float_e4m3_t;
  if (size == 128 && isFp8) {
    run_mha_fwd_<90, float_e4m3_t, 128, 128, false, false, false, false>(p, stream);
  } else if (isFp8) {
    return cudaErrorNotSupported;
  } else if (size == 128) {
    run_mha_fwd_<90, bfloat16_t, 128, 128, false, false, false, false>(p, stream);
  } else if (size == 192) {
    run_mha_fwd_<90, bfloat16_t, 192, 128, false, false, false, false>(p, stream);
  } else {
    run_mha_fwd_<90, bfloat16_t, 256, 256, false, false, false, false>(p, stream);
  }
  return cudaGetLastError();
}
