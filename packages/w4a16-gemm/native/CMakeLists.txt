cmake_minimum_required(VERSION 3.25)
project(warpfuse-w4a16-gemm LANGUAGES CXX CUDA)
include(../../core/cmake/Warpfuse.cmake)

warpfuse_use_kit(gemm-kit)
warpfuse_kernels(
  PORTABLE portable.cu few_rows.cu quantize.cu repack.cu
  HOPPER hopper.cu streamed.cu)
