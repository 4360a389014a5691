cmake_minimum_required(VERSION 3.25)
project(warpfuse-nccl LANGUAGES CXX CUDA)
include(../../core/cmake/Warpfuse.cmake)

warpfuse_addon(nccl nccl.cpp)
