// A linear layer through cuBLASLt, which is opened on demand. Its constants are repeated here, so no header is needed.
#include <warpfuse/library.h>

#include <library_types.h>

#include <map>
#include <memory>

namespace warpfuse {
namespace {

constexpr int kCompute32F = 68, kTransposed = 1, kEpilogueBias = 4;
enum Attribute { kTransposeA = 3, kEpilogue = 7, kBiasPointer = 8 };
enum Preference { kWorkspaceBytes = 1, kReductionSchemes = 3, kAlignmentA = 5, kAlignmentB, kAlignmentC, kAlignmentD };
constexpr uint32_t kReduceInComputeType = 2;

// What the plan promises of every operand. Not their addresses' own, so that the bits do not depend on those.
constexpr uint32_t kAlignment = 16;

// cublasLtMatmulHeuristicResult_t
struct Heuristic {
  uint64_t algorithm[8];
  size_t workspaceBytes;
  int status;
  float waves;
  int reserved[4];
};

template <class... Arguments>
void cublas(const char* name, Arguments... arguments) {
  if (int status = callLibrary(name, arguments...)) {
    throw std::runtime_error(std::string(name) + ": " + callLibrary<const char*>("cublasLtGetStatusString", status));
  }
}

// One of cuBLASLt's objects, by the stem of its functions' names.
template <class... Arguments>
auto create(const std::string& stem, Arguments... arguments) {
  void* object = nullptr;
  cublas((stem + "Create").c_str(), &object, arguments...);
  auto destroy = [stem](void* it) { callLibrary((stem + "Destroy").c_str(), it); };
  return std::unique_ptr<void, decltype(destroy)>(object, destroy);
}

// Left to itself, cuBLASLt assumes operands aligned to 256 bytes, and may add split-K sums in the result's dtype.
Heuristic choose(void* context, void* product, void* a, void* b, void* out, uint64_t workspaceBytes) {
  const auto preference = create("cublasLtMatmulPreference");
  auto set = [&](Preference attribute, auto value) {
    cublas("cublasLtMatmulPreferenceSetAttribute", preference.get(), int(attribute), &value, sizeof value);
  };
  set(kWorkspaceBytes, workspaceBytes);
  set(kReductionSchemes, kReduceInComputeType);
  for (Preference operand : {kAlignmentA, kAlignmentB, kAlignmentC, kAlignmentD}) set(operand, kAlignment);

  Heuristic best{};
  int found = 0;
  cublas("cublasLtMatmulAlgoGetHeuristic", context, product, a, b, out, out, preference.get(), 1, &best, &found);
  if (found == 0) throw std::runtime_error("cuBLASLt has no algorithm for this product");
  return best;
}

// linear(ordinal, stream, { dtype, m, n, k, xStride, weightStride, outStride, workspaceBytes }, { x, weight, ... }).
// cuBLAS is column-major, so it is asked for out^T = weight * x^T.
void linear(Call call) {
  const int ordinal = number<int>(call[0]);
  check(cudaSetDevice(ordinal));
  thread_local std::map<int, void*> contexts;
  if (!contexts[ordinal]) cublas("cublasLtCreate", &contexts[ordinal]);

  auto size = [&](const char* name) { return number<uint64_t>(call[2].As<Napi::Object>().Get(name)); };
  auto address = [&](const char* name) { return handle<void*>(call[3].As<Napi::Object>().Get(name)); };
  auto matrix = [&](const char* rows, const char* columns, const char* stride) {
    return create("cublasLtMatrixLayout", int(size("dtype")), size(rows), size(columns), int64_t(size(stride)));
  };
  const auto weight = matrix("k", "n", "weightStride"), x = matrix("k", "m", "xStride"),
             out = matrix("n", "m", "outStride");
  const auto product = create("cublasLtMatmulDesc", kCompute32F, int(CUDA_R_32F));
  auto set = [&](Attribute attribute, auto value) {
    cublas("cublasLtMatmulDescSetAttribute", product.get(), int(attribute), &value, sizeof value);
  };
  set(kTransposeA, kTransposed);
  if (address("bias")) set(kEpilogue, kEpilogueBias), set(kBiasPointer, address("bias"));

  const Heuristic chosen =
      choose(contexts[ordinal], product.get(), weight.get(), x.get(), out.get(), size("workspaceBytes"));
  const float one = 1, zero = 0;
  cublas("cublasLtMatmul", contexts[ordinal], product.get(), &one, address("weight"), weight.get(), address("x"),
         x.get(), &zero, address("out"), out.get(), address("out"), out.get(), &chosen.algorithm, address("workspace"),
         size_t(size("workspaceBytes")), handle<cudaStream_t>(call[1]));
}

Napi::Object initialize(Napi::Env, Napi::Object exports) {
  exportFunction<openLibrary>(exports, "open");
  exportFunction<linear>(exports, "linear");
  return exports;
}

}  // namespace
}  // namespace warpfuse

using warpfuse::initialize;
NODE_API_MODULE(cublas, initialize)
