cmake_minimum_required(VERSION 3.25)
project(warpfuse-core LANGUAGES CXX CUDA)
include(../cmake/Warpfuse.cmake)

warpfuse_addon(runtime runtime.cpp)
warpfuse_addon(nvrtc nvrtc.cpp)
warpfuse_kernels(PORTABLE elementwise.cu)
