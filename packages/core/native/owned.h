// The CUDA objects that one Node environment made. They are released with it, so an ended worker leaks nothing.
#pragma once
#include <cuda_runtime.h>

#include <unordered_map>

namespace warpfuse {

class Owned {
 public:
  template <auto Destroy, class Handle>
  Handle add(Handle object, int ordinal) {
    entries[object] = {ordinal, [](void* erased) { return Destroy(static_cast<Handle>(erased)); }};
    return object;
  }

  cudaError_t destroy(void* object) {
    Entry entry = entries.at(object);
    entries.erase(object);
    cudaSetDevice(entry.ordinal);
    return entry.destroy(object);
  }

  ~Owned() {
    // A worker may be stopped in mid-capture, and an open capture makes freeing memory an error.
    if (cudaGraph_t graph; capturing && cudaStreamEndCapture(capturing, &graph) == cudaSuccess) cudaGraphDestroy(graph);
    while (!entries.empty()) destroy(entries.begin()->first);
  }

  cudaStream_t capturing = nullptr;

 private:
  struct Entry {
    int ordinal;
    cudaError_t (*destroy)(void*);
  };
  std::unordered_map<void*, Entry> entries;
};

}  // namespace warpfuse
