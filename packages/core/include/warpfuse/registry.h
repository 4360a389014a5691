// Kernels and their parameter structs, by name. TypeScript reads this description and packs parameters to match,
// so no list of positional arguments exists on either side.
#pragma once
#include <cuda.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <type_traits>
#include <vector>

namespace warpfuse {

// Raised when the description below changes. Must equal ABI in KernelModule.ts.
constexpr int kAbi = 1;

struct Field {
  std::string name;
  const char* type;
  size_t offset;
  size_t bytes;
  std::vector<Field> members;
};

template <class T>
Field describeField(std::string name, size_t offset) {
  Field field{std::move(name), "struct", offset, sizeof(T), {}};
  if constexpr (std::is_pointer_v<T>) {
    field.type = "pointer";
  } else if constexpr (std::is_same_v<T, float>) {
    field.type = "float32";
  } else if constexpr (std::is_same_v<T, double>) {
    field.type = "float64";
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    field.type = "integer";
  } else if constexpr (std::is_same_v<T, CUtensorMap>) {
    field.type = "tensorMap";
  } else if constexpr (std::is_array_v<T>) {
    using Element = std::remove_extent_t<T>;
    for (size_t i = 0; i < std::extent_v<T>; ++i) {
      field.members.push_back(describeField<Element>(std::to_string(i), i * sizeof(Element)));
    }
  } else {
    field.members = T::template fields<T>();
  }
  return field;
}

struct BlockShape {
  int threads;
  int sharedBytes = 0;
};

struct Kernel {
  const void* function;
  Field params;
  BlockShape block;
};

inline std::map<std::string, Kernel>& registry() {
  static std::map<std::string, Kernel> kernels;
  return kernels;
}

template <class Params>
void addKernel(const std::string& name, void (*function)(Params), BlockShape block) {
  registry().insert({name, {reinterpret_cast<const void*>(function), describeField<Params>("params", 0), block}});
}

}  // namespace warpfuse

// Lists a parameter struct's members, inside the struct.
#define WARPFUSE_FIELDS(...)                              \
  template <class Self>                                   \
  static std::vector<::warpfuse::Field> fields() {        \
    return {WARPFUSE_RESCAN(WARPFUSE_EACH(__VA_ARGS__))}; \
  }

// Heads a block of addKernel calls, run when the addon loads.
#define WARPFUSE_KERNELS()                                                \
  static void addKernels();                                               \
  [[maybe_unused]] static const bool kernelsAdded = (addKernels(), true); \
  static void addKernels()

// The preprocessor's loop over up to 64 names: each rescan expands one more.
#define WARPFUSE_EACH(name, ...)                                               \
  ::warpfuse::describeField<decltype(Self::name)>(#name, offsetof(Self, name)) \
      __VA_OPT__(, WARPFUSE_EACH_AGAIN WARPFUSE_CALL(__VA_ARGS__))
#define WARPFUSE_EACH_AGAIN() WARPFUSE_EACH
#define WARPFUSE_CALL ()
#define WARPFUSE_RESCAN(...) WARPFUSE_RESCAN16(WARPFUSE_RESCAN16(WARPFUSE_RESCAN16(WARPFUSE_RESCAN16(__VA_ARGS__))))
#define WARPFUSE_RESCAN16(...) WARPFUSE_RESCAN4(WARPFUSE_RESCAN4(WARPFUSE_RESCAN4(WARPFUSE_RESCAN4(__VA_ARGS__))))
#define WARPFUSE_RESCAN4(...) WARPFUSE_RESCAN1(WARPFUSE_RESCAN1(WARPFUSE_RESCAN1(WARPFUSE_RESCAN1(__VA_ARGS__))))
#define WARPFUSE_RESCAN1(...) __VA_ARGS__
