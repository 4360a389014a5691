cmake_minimum_required(VERSION 3.25)
project(warpfuse-ops LANGUAGES CXX CUDA)
include(../../core/cmake/Warpfuse.cmake)

warpfuse_kernels(PORTABLE drafts.cu embedding.cu euler_step.cu fused_rows.cu group_norm.cu log_probabilities.cu reset_counts.cu
                 pixel_norm.cu rescore_logits.cu rope.cu rope_append.cu rows.cu sample.cu softmax.cu)
