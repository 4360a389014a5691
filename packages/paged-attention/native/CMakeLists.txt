cmake_minimum_required(VERSION 3.25)
project(warpfuse-paged-attention LANGUAGES CXX CUDA)
include(../../core/cmake/Warpfuse.cmake)

warpfuse_use_kit(attention-kit)
warpfuse_kernels(PORTABLE portable.cu portable_fp8.cu merge.cu HOPPER hopper.cu hopper_fp8.cu)
