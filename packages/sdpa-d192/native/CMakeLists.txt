cmake_minimum_required(VERSION 3.25)
project(warpfuse-sdpa-d192 LANGUAGES CXX CUDA)
include(../../core/cmake/Warpfuse.cmake)

warpfuse_use_kit(attention-kit)
warpfuse_kernels(
  PORTABLE portable.cu encoder.cu merge.cu widen.cu transpose_values.cu joint/turn.cu
  HOPPER hopper.cu joint/prepare.cu joint/hopper.cu)
