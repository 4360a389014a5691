cmake_minimum_required(VERSION 3.25)
project(warpfuse-moe LANGUAGES CXX CUDA)
include(../../core/cmake/Warpfuse.cmake)

warpfuse_kernels(PORTABLE routing.cu products.cu)
