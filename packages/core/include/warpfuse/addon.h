// Argument unpacking and error handling for Node-API code. A CUDA failure becomes a JavaScript exception.
#pragma once
#include <cuda_runtime.h>
#include <napi.h>

#include <cstdint>
#include <string>

namespace warpfuse {

using Call = const Napi::CallbackInfo&;

struct CudaFailure {
  cudaError_t status;
};

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears a recoverable error, so that the next call does not report it again.
  throw CudaFailure{status};
}

template <class T>
T number(Napi::Value value) {
  return T(value.As<Napi::Number>().Int64Value());
}

// Addresses and handles cross the binding as plain numbers: they fit in 53 bits.
template <class T>
T handle(Napi::Value value) {
  return reinterpret_cast<T>(number<uintptr_t>(value));
}

inline Napi::Value handleValue(Napi::Env env, const void* pointer) {
  return Napi::Number::New(env, double(reinterpret_cast<uintptr_t>(pointer)));
}

template <auto Function>
auto guarded(Call call) {
  try {
    return Function(call);
  } catch (CudaFailure failure) {
    auto error = Napi::Error::New(call.Env(), cudaGetErrorString(failure.status));
    error.Set("cudaError", cudaGetErrorName(failure.status));
    throw error;
  }
}

template <auto Function>
void exportFunction(Napi::Object exports, const char* name) {
  exports[name] = Napi::Function::New<guarded<Function>>(exports.Env(), name);
}

}  // namespace warpfuse
