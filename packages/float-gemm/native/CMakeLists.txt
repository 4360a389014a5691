cmake_minimum_required(VERSION 3.25)
project(warpfuse-float-gemm LANGUAGES CXX CUDA)
include(../../core/cmake/Warpfuse.cmake)

warpfuse_use_kit(gemm-kit)
warpfuse_kernels(
  PORTABLE conv_portable.cu portable.cu few_rows.cu quantize.cu
  HOPPER conv_hopper.cu hopper_fp8.cu hopper_halves.cu)
