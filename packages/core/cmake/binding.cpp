// The Node-API binding of every kernels.node. It describes the registered kernels and loads them; core launches them.
#include <warpfuse/addon.h>
#include <warpfuse/registry.h>

namespace warpfuse {
namespace {

Napi::Object describe(Napi::Env env, const Field& field) {
  auto members = Napi::Array::New(env);
  for (const Field& member : field.members) members.Set(members.Length(), describe(env, member));
  auto description = Napi::Object::New(env);
  description["name"] = field.name;
  description["type"] = field.type;
  description["offset"] = double(field.offset);
  description["bytes"] = double(field.bytes);
  description["members"] = members;
  return description;
}

// load(name, { ordinal, threads, sharedBytes }) makes a kernel ready on one device.
Napi::Value load(Call call) {
  const void* kernel = registry().at(call[0].As<Napi::String>()).function;
  auto request = call[1].As<Napi::Object>();
  int ordinal = number<int>(request.Get("ordinal"));
  check(cudaSetDevice(ordinal));

  cudaFuncAttributes attributes;
  int sharedLimit, blocksPerSm;
  cudaFunction_t function;
  check(cudaFuncGetAttributes(&attributes, kernel));
  check(cudaDeviceGetAttribute(&sharedLimit, cudaDevAttrMaxSharedMemoryPerBlockOptin, ordinal));
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             sharedLimit - int(attributes.sharedSizeBytes)));
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocksPerSm, kernel, number<int>(request.Get("threads")),
                                                      number<size_t>(request.Get("sharedBytes"))));
  check(cudaGetFuncBySymbol(&function, kernel));

  auto loaded = Napi::Object::New(call.Env());
  loaded["handle"] = handleValue(call.Env(), function);
  loaded["blocksPerSm"] = blocksPerSm;
  // Only code built for sm_90 or later holds the wait that makes programmatic dependent launch safe.
  loaded["startsEarly"] = attributes.ptxVersion >= 90;
  return loaded;
}

Napi::Object initialize(Napi::Env env, Napi::Object exports) {
  auto kernels = Napi::Object::New(env);
  for (const auto& [name, kernel] : registry()) {
    auto description = Napi::Object::New(env);
    description["params"] = describe(env, kernel.params);
    description["threads"] = kernel.block.threads;
    description["sharedBytes"] = kernel.block.sharedBytes;
    kernels[name] = description;
  }
  exports["abi"] = kAbi;
  exports["kernels"] = kernels;
  exportFunction<load>(exports, "load");
  return exports;
}

}  // namespace
}  // namespace warpfuse

using warpfuse::initialize;
NODE_API_MODULE(kernels, initialize)
