cmake_minimum_required(VERSION 3.25)
project(warpfuse-gdn-verify LANGUAGES CXX CUDA)
include(../../core/cmake/Warpfuse.cmake)

warpfuse_kernels(PORTABLE verify.cu deferred.cu prefill.cu conv.cu commit.cu gated_norm.cu)
