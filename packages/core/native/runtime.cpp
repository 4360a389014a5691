// The CUDA calls behind core's Driver interface (src/cuda/Driver.ts). Policy lives in TypeScript, not here.
#include <dlfcn.h>

#include "arenas.h"
#include "calls.h"
#include "launches.h"

namespace warpfuse {
namespace {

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

Napi::Value freeBytes(Call call) {
  enter(call);
  size_t free, total;
  check(cudaMemGetInfo(&free, &total));
  return Napi::Number::New(call.Env(), double(free));
}

// Undefined when the device is out of memory.
Napi::Value allocate(Call call) {
  int ordinal = enter(call);
  void* memory;
  cudaError_t status = cudaMalloc(&memory, number<size_t>(call[1]));
  if (status == cudaErrorMemoryAllocation) return cudaGetLastError(), call.Env().Undefined();
  check(status);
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

Napi::Value isIdle(Call call) {
  enter(call);
  cudaError_t status = cudaStreamQuery(handle<cudaStream_t>(call[1]));
  if (status != cudaErrorNotReady) check(status);
  return Napi::Boolean::New(call.Env(), status == cudaSuccess);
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
  owned(call).capturing = nullptr;
  check(cudaStreamEndCapture(handle<cudaStream_t>(call[1]), &graph));
  return handleValue(call.Env(), owned(call).add<cudaGraphDestroy>(graph, ordinal));
}

Napi::Value instantiate(Call call) {
  int ordinal = enter(call);
  cudaGraphExec_t executable;
  check(cudaGraphInstantiate(&executable, handle<cudaGraph_t>(call[1])));
  return handleValue(call.Env(), owned(call).add<cudaGraphExecDestroy>(executable, ordinal));
}

void launchGraph(Call call) {
  enter(call);
  check(cudaGraphLaunch(handle<cudaGraphExec_t>(call[2]), handle<cudaStream_t>(call[1])));
}

Napi::Object initialize(Napi::Env env, Napi::Object exports) {
  env.SetInstanceData(new Owned);
#define EXPORT(name) exportFunction<name>(exports, #name)
  EXPORT(driverLibraryError);
  EXPORT(driverVersion);
  EXPORT(deviceCount);
  EXPORT(deviceProperties);
  EXPORT(destroy);
  EXPORT(freeBytes);
  EXPORT(allocate);
  EXPORT(reserveRange);
  EXPORT(extendRange);
  EXPORT(allocatePinned);
  EXPORT(reportExternalBytes);
  EXPORT(ownerOfAddress);
  EXPORT(upload);
  EXPORT(download);
  EXPORT(createStream);
  EXPORT(isIdle);
  EXPORT(recordEvent);
  EXPORT(hasHappened);
  EXPORT(blockUntil);
  EXPORT(orderAfter);
  EXPORT(millisecondsBetween);
  EXPORT(beginCapture);
  EXPORT(endCapture);
  EXPORT(instantiate);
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
