// A shared library that is opened on demand, so that an addon loads without it.
#pragma once
#include <dlfcn.h>
#include <warpfuse/addon.h>

#include <atomic>
#include <stdexcept>

namespace warpfuse {

// Each addon has its own.
inline std::atomic<void*> library;

// open(path) gives the loader's error, or undefined once the library is open. See openLibrary.ts.
inline Napi::Value openLibrary(Call call) {
  if (!library) library = dlopen(call[0].As<Napi::String>().Utf8Value().c_str(), RTLD_NOW);
  return library ? call.Env().Undefined() : Napi::String::New(call.Env(), dlerror());
}

// Calls one of its functions. The arguments' own types are the prototype, so they must be exactly right.
template <class Result = int, class... Arguments>
Result callLibrary(const char* name, Arguments... arguments) {
  void* function = dlsym(library, name);
  if (!function) throw std::runtime_error(std::string("the library has no ") + name + ", so it is too old");
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

}  // namespace warpfuse
