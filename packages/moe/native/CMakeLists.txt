cmake_minimum_required(VERSION 3.25)
project(warpfuse-moe LANGUAGES CXX CUDA)
include(../../core/cmake/Warpfuse.cmake)

warpfuse_use_kit(gemm-kit)
warpfuse_kernels(
  PORTABLE by_pair.cu norm_route.cu products.cu routing.cu sorting.cu
  HOPPER grouped_hopper.cu)
