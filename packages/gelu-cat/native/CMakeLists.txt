cmake_minimum_required(VERSION 3.25)
project(warpfuse-gelu-cat LANGUAGES CXX CUDA)
include(../../core/cmake/Warpfuse.cmake)

warpfuse_kernels(PORTABLE gelu_cat.cu)
