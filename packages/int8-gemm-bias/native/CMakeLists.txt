cmake_minimum_required(VERSION 3.25)
project(warpfuse-int8-gemm-bias LANGUAGES CXX CUDA)
include(../../core/cmake/Warpfuse.cmake)

warpfuse_use_kit(gemm-kit)
warpfuse_kernels(PORTABLE portable.cu few_rows.cu quantize.cu HOPPER hopper.cu hopper_int4.cu)
