// The runtime addon's launches: of planned kernels with their tensor maps, and of kernels that users compiled.
#pragma once
#include <cuda.h>

#include <cstring>
#include <vector>

#include "calls.h"

namespace warpfuse {

template <class T>
std::vector<T> numbers(Napi::Value value) {
  std::vector<T> all;
  for (uint32_t i = 0; i < value.As<Napi::Array>().Length(); ++i)
    all.push_back(number<T>(value.As<Napi::Array>().Get(i)));
  return all;
}

inline void encodeTensorMap(CUtensorMap& map, void* address, Napi::Object fields) {
  static auto* encode = driverFunction<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  const int itemBytes = number<int>(fields.Get("itemBytes"));
  const auto type = itemBytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                    : itemBytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                     : CU_TENSOR_MAP_DATA_TYPE_UINT32;
  const auto sizes = numbers<cuuint64_t>(fields.Get("sizes")), strides = numbers<cuuint64_t>(fields.Get("strides"));
  const auto box = numbers<cuuint32_t>(fields.Get("box"));
  const auto promotion =
      fields.Get("fetchesWide").ToBoolean() ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B : CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
  const auto swizzle = box[0] * itemBytes == 16   ? CU_TENSOR_MAP_SWIZZLE_NONE
                       : box[0] * itemBytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B
                       : box[0] * itemBytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                  : CU_TENSOR_MAP_SWIZZLE_128B;
  const std::vector<cuuint32_t> steps(sizes.size(), 1);
  check(cudaError_t(encode(&map, type, sizes.size(), address, sizes.data(), strides.data(), box.data(), steps.data(),
                           CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)));
}

// The driver wants an aligned map, which a place in a launch record need not be.
inline void setTensorMap(Call call) {
  enter(call);
  static auto* move = driverFunction<decltype(cuTensorMapReplaceAddress)>("cuTensorMapReplaceAddress");
  char* place = static_cast<char*>(call[1].As<Napi::ArrayBuffer>().Data()) + number<size_t>(call[2]);
  CUtensorMap map;
  memcpy(&map, place, sizeof map);
  if (call[4].IsObject()) {
    encodeTensorMap(map, handle<void*>(call[3]), call[4].As<Napi::Object>());
  } else {
    check(cudaError_t(move(&map, handle<void*>(call[3]))));
  }
  memcpy(place, &map, sizeof map);
}

// The head of a launch record, written by PackedLaunch.ts. The kernel's parameter struct follows it.
struct LaunchHeader {
  CUfunction function;
  uint32_t gridX, gridY, gridZ;
  uint32_t threads, sharedBytes, clusterSize, startsEarly;
  uint32_t unused[7];
};
static_assert(sizeof(LaunchHeader) == 64);

inline void launch(Call call) {
  enter(call);
  static auto* launchKernel = driverFunction<decltype(cuLaunchKernelEx)>("cuLaunchKernelEx");
  auto* header = static_cast<LaunchHeader*>(call[2].As<Napi::ArrayBuffer>().Data());

  CUlaunchAttribute attributes[2];
  unsigned count = 0;
  if (header->startsEarly) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  if (header->clusterSize > 1) {
    attributes[count].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[count++].value.clusterDim = {header->clusterSize, 1, 1};
  }
  CUlaunchConfig config{.gridDimX = header->gridX,
                        .gridDimY = header->gridY,
                        .gridDimZ = header->gridZ,
                        .blockDimX = header->threads,
                        .blockDimY = 1,
                        .blockDimZ = 1,
                        .sharedMemBytes = header->sharedBytes,
                        .hStream = handle<CUstream>(call[1]),
                        .attrs = attributes,
                        .numAttrs = count};
  void* params = header + 1;
  check(cudaError_t(launchKernel(&config, header->function, &params, nullptr)));  // The two share their codes.
}

// Kernels that users compiled. They do not wait for the kernel before, so they get no dependent launch.

inline Napi::Value loadCustom(Call call) {
  int ordinal = enter(call), sharedLimit;
  static auto* parameterInfo = driverFunction<decltype(cuKernelGetParamInfo)>("cuKernelGetParamInfo");
  cudaLibrary_t module;
  cudaKernel_t kernel;
  cudaFuncAttributes attributes;
  check(cudaLibraryLoadData(&module, call[1].As<Napi::Uint8Array>().Data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  owned(call).add<cudaLibraryUnload>(module, ordinal);
  check(cudaLibraryGetKernel(&kernel, module, call[2].As<Napi::String>().Utf8Value().c_str()));
  check(cudaFuncGetAttributes(&attributes, kernel));
  check(cudaDeviceGetAttribute(&sharedLimit, cudaDevAttrMaxSharedMemoryPerBlockOptin, ordinal));
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             sharedLimit - int(attributes.sharedSizeBytes)));

  auto parameterBytes = Napi::Array::New(call.Env());
  for (size_t offset, bytes; parameterInfo(kernel, parameterBytes.Length(), &offset, &bytes) == CUDA_SUCCESS;) {
    parameterBytes.Set(parameterBytes.Length(), double(bytes));
  }
  auto loaded = Napi::Object::New(call.Env());
  loaded["handle"] = handleValue(call.Env(), kernel);
  loaded["parameterBytes"] = parameterBytes;
  return loaded;
}

inline void launchCustom(Call call) {
  enter(call);
  const auto shape = numbers<unsigned>(call[3]);
  const auto values = call[4].As<Napi::Array>();
  std::vector<void*> parameters;
  for (uint32_t i = 0; i < values.Length(); ++i) parameters.push_back(values.Get(i).As<Napi::Uint8Array>().Data());
  check(cudaLaunchKernel(handle<const void*>(call[2]), {shape[0], shape[1], shape[2]}, {shape[3], shape[4], shape[5]},
                         parameters.data(), shape[6], handle<cudaStream_t>(call[1])));
}

}  // namespace warpfuse
