// What every function of the runtime addon starts from.
#pragma once
#include <warpfuse/addon.h>

#include "owned.h"

namespace warpfuse {

inline Owned& owned(Call call) { return *call.Env().GetInstanceData<Owned>(); }

// Makes current the device whose ordinal is the first argument.
inline int enter(Call call) {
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

}  // namespace warpfuse
