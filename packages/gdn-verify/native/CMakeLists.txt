cmake_minimum_required(VERSION 3.25)
project(warpfuse-gdn-verify LANGUAGES CXX CUDA)
include(../../core/cmake/Warpfuse.cmake)

warpfuse_kernels(
  PORTABLE verify.cu deferred.cu prefill.cu commit.cu gated_norm.cu conv_verify.cu conv_prefill.cu
    chunked/solve.cu chunked/scan_portable.cu step/step.cu
  HOPPER chunked/scan_hopper.cu)
