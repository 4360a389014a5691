cmake_minimum_required(VERSION 3.25)
project(warpfuse-swiglu-mxfp8 LANGUAGES CXX CUDA)
include(../../core/cmake/Warpfuse.cmake)

warpfuse_kernels(PORTABLE quantize.cu dequantize.cu)
