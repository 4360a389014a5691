cmake_minimum_required(VERSION 3.25)
project(warpfuse-ops LANGUAGES CXX CUDA)
include(../../core/cmake/Warpfuse.cmake)

warpfuse_kernels(PORTABLE rows.cu rope.cu)
