cmake_minimum_required(VERSION 3.25)
project(warpfuse-layers LANGUAGES CXX CUDA)
include(../../core/cmake/Warpfuse.cmake)

warpfuse_addon(cublas cublas.cpp)
