// Ranges of addresses into which memory is mapped as they fill, so that they grow and never move.
#pragma once
#include <cuda.h>

#include <memory>
#include <numeric>
#include <vector>

#include "calls.h"

namespace warpfuse {

#define WF_DRIVER(name) driverFunction<decltype(name)>(#name)

// The driver's codes and the runtime's agree for all that these calls return.
inline void checkDriver(CUresult status) { check(cudaError_t(status)); }

struct AddressRange {
  CUdeviceptr address = 0;
  size_t bytes = 0;
  std::vector<size_t> mappings;
};

inline cudaError_t freeRange(AddressRange* range) {
  // Unlike cudaFree, unmapping does not wait for work that may still use the memory.
  cudaError_t status = cudaDeviceSynchronize();
  try {
    CUdeviceptr at = range->address;
    for (size_t bytes : range->mappings) WF_DRIVER(cuMemUnmap)(at, bytes), at += bytes;
    WF_DRIVER(cuMemAddressFree)(range->address, range->bytes);
  } catch (const CudaFailure& failure) {
    status = failure.status;
  }
  delete range;
  return status;
}

inline Napi::Value reserveRange(Call call) {
  int ordinal = enter(call);
  auto range = std::make_unique<AddressRange>();
  range->bytes = number<size_t>(call[1]);
  checkDriver(WF_DRIVER(cuMemAddressReserve)(&range->address, range->bytes, 0, 0, 0));
  auto reserved = Napi::Object::New(call.Env());
  reserved["address"] = double(range->address);
  reserved["handle"] = handleValue(call.Env(), owned(call).add<freeRange>(range.release(), ordinal));
  return reserved;
}

// False when the device is out of memory.
inline Napi::Value extendRange(Call call) {
  const CUmemLocation device{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = enter(call)};
  AddressRange& range = *handle<AddressRange*>(call[1]);
  const CUdeviceptr end = std::accumulate(range.mappings.begin(), range.mappings.end(), range.address);
  const size_t bytes = number<size_t>(call[2]);

  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = device;
  CUmemGenericAllocationHandle memory;
  CUresult status = WF_DRIVER(cuMemCreate)(&memory, bytes, &properties, 0);
  if (status == CUDA_ERROR_OUT_OF_MEMORY) return Napi::Boolean::New(call.Env(), false);
  checkDriver(status);
  status = WF_DRIVER(cuMemMap)(end, bytes, 0, memory, 0);
  WF_DRIVER(cuMemRelease)(memory);  // The mapping keeps it.
  checkDriver(status);
  range.mappings.push_back(bytes);
  const CUmemAccessDesc access{device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  checkDriver(WF_DRIVER(cuMemSetAccess)(end, bytes, &access, 1));
  return Napi::Boolean::New(call.Env(), true);
}

#undef WF_DRIVER

}  // namespace warpfuse
