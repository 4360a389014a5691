// The CUDA calls behind core's Driver interface (src/cuda/Driver.ts). Policy lives in TypeScript, not here.
#include <cuda.h>
#include <dlfcn.h>
#include <warpfuse/addon.h>

#include <cstring>
#include <vector>

#include "owned.h"

namespace warpfuse {
namespace {

using Call = const Napi::CallbackInfo&;

Owned& owned(Call call) { return *call.Env().GetInstanceData<Owned>(); }

// Makes current the device whose ordinal is the first argument.
int enter(Call call) {
  int ordinal = number<int>(call[0]);
  check(cudaSetDevice(ordinal));
  return ordinal;
}

// Driver functions are looked up at run time, so that nothing links libcuda.
template <class Function>
Function* driverFunction(const char* name) {
  void* function;
  check(cudaGetDriverEntryPointByVersion(name, &function, 13000, cudaEnableDefault));
  return reinterpret_cast<Function*>(function);
}

// Devices

// The loader's own message when the driver's library cannot be opened; CUDA reports that as an old driver.
Napi::Value driverLibraryError(Call call) {
  if (dlopen("libcuda.so.1", RTLD_NOW)) return call.Env().Undefined();
  return Napi::String::New(call.Env(), dlerror());
}

Napi::Value driverVersion(Call call) {
  int version;
  check(cudaDriverGetVersion(&version));
  return Napi::Number::New(call.Env(), version);
}

Napi::Value deviceCount(Call call) {
  int count;
  check(cudaGetDeviceCount(&count));
  return Napi::Number::New(call.Env(), count);
}

Napi::Value deviceProperties(Call call) {
  cudaDeviceProp device;
  check(cudaGetDeviceProperties(&device, number<int>(call[0])));
  auto properties = Napi::Object::New(call.Env());
  properties["name"] = std::string(device.name);
  properties["major"] = device.major;
  properties["minor"] = device.minor;
  properties["smCount"] = device.multiProcessorCount;
  properties["l2Bytes"] = device.l2CacheSize;
  properties["sharedMemoryPerBlock"] = double(device.sharedMemPerBlockOptin);
  properties["totalMemory"] = double(device.totalGlobalMem);
  return properties;
}

void destroy(Call call) { check(owned(call).destroy(handle<void*>(call[0]))); }

// Memory

Napi::Value allocate(Call call) {
  int ordinal = enter(call);
  void* memory;
  check(cudaMalloc(&memory, number<size_t>(call[1])));
  return handleValue(call.Env(), owned(call).add<cudaFree>(memory, ordinal));
}

Napi::Value allocatePinned(Call call) {
  int ordinal = enter(call);
  size_t bytes = number<size_t>(call[1]);
  void* memory;
  check(cudaHostAlloc(&memory, bytes, cudaHostAllocDefault));
  auto pinned = Napi::Object::New(call.Env());
  pinned["handle"] = handleValue(call.Env(), owned(call).add<cudaFreeHost>(memory, ordinal));
  pinned["buffer"] = Napi::ArrayBuffer::New(call.Env(), memory, bytes);
  return pinned;
}

void reportExternalBytes(Call call) {
  Napi::MemoryManagement::AdjustExternalMemory(call.Env(), number<int64_t>(call[0]));
}

Napi::Value ownerOfAddress(Call call) {
  cudaPointerAttributes attributes;
  check(cudaPointerGetAttributes(&attributes, handle<void*>(call[0])));
  return Napi::Number::New(call.Env(), attributes.devicePointer ? attributes.device : -1);
}

void upload(Call call) {
  enter(call);
  auto bytes = call[3].As<Napi::Uint8Array>();
  check(cudaMemcpyAsync(handle<void*>(call[2]), bytes.Data(), bytes.ByteLength(), cudaMemcpyHostToDevice,
                        handle<cudaStream_t>(call[1])));
}

void download(Call call) {
  enter(call);
  auto bytes = call[3].As<Napi::Uint8Array>();
  check(cudaMemcpyAsync(bytes.Data(), handle<void*>(call[2]), bytes.ByteLength(), cudaMemcpyDeviceToHost,
                        handle<cudaStream_t>(call[1])));
}

// Streams and events

Napi::Value createStream(Call call) {
  int ordinal = enter(call);
  cudaStream_t stream;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return handleValue(call.Env(), owned(call).add<cudaStreamDestroy>(stream, ordinal));
}

Napi::Value recordEvent(Call call) {
  int ordinal = enter(call);
  cudaEvent_t event;
  check(cudaEventCreateWithFlags(&event, call[2].ToBoolean() ? cudaEventDefault : cudaEventDisableTiming));
  owned(call).add<cudaEventDestroy>(event, ordinal);
  check(cudaEventRecord(event, handle<cudaStream_t>(call[1])));
  return handleValue(call.Env(), event);
}

Napi::Value hasHappened(Call call) {
  enter(call);
  cudaError_t status = cudaEventQuery(handle<cudaEvent_t>(call[1]));
  if (status != cudaErrorNotReady) check(status);
  return Napi::Boolean::New(call.Env(), status == cudaSuccess);
}

void blockUntil(Call call) {
  enter(call);
  check(cudaEventSynchronize(handle<cudaEvent_t>(call[1])));
}

void orderAfter(Call call) {
  enter(call);
  check(cudaStreamWaitEvent(handle<cudaStream_t>(call[1]), handle<cudaEvent_t>(call[2])));
}

Napi::Value millisecondsBetween(Call call) {
  enter(call);
  float milliseconds;
  check(cudaEventElapsedTime(&milliseconds, handle<cudaEvent_t>(call[1]), handle<cudaEvent_t>(call[2])));
  return Napi::Number::New(call.Env(), milliseconds);
}

// Graphs

void beginCapture(Call call) {
  enter(call);
  // Relaxed mode lets this thread allocate, and leaves other threads' CUDA calls alone.
  check(cudaStreamBeginCapture(handle<cudaStream_t>(call[1]), cudaStreamCaptureModeRelaxed));
  owned(call).capturing = handle<cudaStream_t>(call[1]);
}

Napi::Value endCapture(Call call) {
  int ordinal = enter(call);
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  owned(call).capturing = nullptr;
  check(cudaStreamEndCapture(handle<cudaStream_t>(call[1]), &graph));
  cudaError_t status = cudaGraphInstantiate(&executable, graph);
  cudaGraphDestroy(graph);
  check(status);
  return handleValue(call.Env(), owned(call).add<cudaGraphExecDestroy>(executable, ordinal));
}

void launchGraph(Call call) {
  enter(call);
  check(cudaGraphLaunch(handle<cudaGraphExec_t>(call[2]), handle<cudaStream_t>(call[1])));
}

// Kernels

template <class T>
std::vector<T> numbers(Napi::Value value) {
  std::vector<T> all;
  for (uint32_t i = 0; i < value.As<Napi::Array>().Length(); ++i)
    all.push_back(number<T>(value.As<Napi::Array>().Get(i)));
  return all;
}

void encodeTensorMap(CUtensorMap& map, void* address, Napi::Object fields) {
  static auto* encode = driverFunction<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  const int itemBytes = number<int>(fields.Get("itemBytes"));
  const auto type = itemBytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                    : itemBytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                     : CU_TENSOR_MAP_DATA_TYPE_UINT32;
  const auto sizes = numbers<cuuint64_t>(fields.Get("sizes")), strides = numbers<cuuint64_t>(fields.Get("strides"));
  const auto box = numbers<cuuint32_t>(fields.Get("box"));
  const auto promotion =
      fields.Get("fetchesWide").ToBoolean() ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B : CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
  const std::vector<cuuint32_t> steps(sizes.size(), 1);
  check(cudaError_t(encode(&map, type, sizes.size(), address, sizes.data(), strides.data(), box.data(), steps.data(),
                           CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, promotion,
                           CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)));
}

// The driver wants an aligned map, which a place in a launch record need not be.
void setTensorMap(Call call) {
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

void launch(Call call) {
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

// Kernels that users compiled. They know nothing of early starts, so they get none.

Napi::Value loadCustom(Call call) {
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

void launchCustom(Call call) {
  enter(call);
  const auto shape = numbers<unsigned>(call[3]);
  const auto values = call[4].As<Napi::Array>();
  std::vector<void*> parameters;
  for (uint32_t i = 0; i < values.Length(); ++i) parameters.push_back(values.Get(i).As<Napi::Uint8Array>().Data());
  check(cudaLaunchKernel(handle<const void*>(call[2]), {shape[0], shape[1], shape[2]}, {shape[3], shape[4], shape[5]},
                         parameters.data(), shape[6], handle<cudaStream_t>(call[1])));
}

Napi::Object initialize(Napi::Env env, Napi::Object exports) {
  env.SetInstanceData(new Owned);
#define EXPORT(name) exportFunction<name>(exports, #name)
  EXPORT(driverLibraryError);
  EXPORT(driverVersion);
  EXPORT(deviceCount);
  EXPORT(deviceProperties);
  EXPORT(destroy);
  EXPORT(allocate);
  EXPORT(allocatePinned);
  EXPORT(reportExternalBytes);
  EXPORT(ownerOfAddress);
  EXPORT(upload);
  EXPORT(download);
  EXPORT(createStream);
  EXPORT(recordEvent);
  EXPORT(hasHappened);
  EXPORT(blockUntil);
  EXPORT(orderAfter);
  EXPORT(millisecondsBetween);
  EXPORT(beginCapture);
  EXPORT(endCapture);
  EXPORT(launchGraph);
  EXPORT(setTensorMap);
  EXPORT(launch);
  EXPORT(loadCustom);
  EXPORT(launchCustom);
#undef EXPORT
  return exports;
}

}  // namespace
}  // namespace warpfuse

using warpfuse::initialize;
NODE_API_MODULE(runtime, initialize)
