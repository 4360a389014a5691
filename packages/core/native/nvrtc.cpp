// Compiles CUDA C++ with NVRTC, on libuv's threads. See src/custom/compile.ts.
#include <warpfuse/library.h>

#include <filesystem>
#include <vector>

namespace warpfuse {
namespace {

// NVRTC opens its builtins by name alone, which fails outside the loader's path unless they are already open.
Napi::Value prepare(Call call) {
  int major, minor;
  callLibrary("nvrtcVersion", &major, &minor);
  const std::string version = std::to_string(major) + "." + std::to_string(minor);
  if (Dl_info info; dladdr(dlsym(library, "nvrtcVersion"), &info)) {
    dlopen((std::filesystem::path(info.dli_fname).parent_path() / ("libnvrtc-builtins.so." + version)).c_str(),
           RTLD_NOW);
  }
  return Napi::String::New(call.Env(), version);
}

class Compilation : public Napi::AsyncWorker {
 public:
  explicit Compilation(Call call)
      : AsyncWorker(call.Env()),
        promise(call.Env()),
        source_(call[0].As<Napi::String>()),
        name_(call[1].As<Napi::String>()) {
    const auto flags = call[2].As<Napi::Array>();
    for (uint32_t i = 0; i < flags.Length(); ++i) flags_.push_back(flags.Get(i).As<Napi::String>());
  }

  Napi::Promise::Deferred promise;

 private:
  void Execute() override {
    void* program = nullptr;
    std::vector<const char*> flags;
    for (const std::string& flag : flags_) flags.push_back(flag.c_str());
    int status = callLibrary("nvrtcCreateProgram", &program, source_.c_str(), "kernel.cu", 0, nullptr, nullptr);
    if (status == 0) status = callLibrary("nvrtcAddNameExpression", program, name_.c_str());
    if (status == 0) status = callLibrary("nvrtcCompileProgram", program, int(flags.size()), flags.data());
    const char* symbol = "";
    if (status == 0) status = callLibrary("nvrtcGetLoweredName", program, name_.c_str(), &symbol);
    if (status == 0) symbol_ = symbol, cubin_ = read(program, "nvrtcGetCUBINSize", "nvrtcGetCUBIN");
    log_ = read(program, "nvrtcGetProgramLogSize", "nvrtcGetProgramLog").c_str();
    if (status != 0 && log_.empty()) log_ = callLibrary<const char*>("nvrtcGetErrorString", status);
    callLibrary("nvrtcDestroyProgram", &program);
  }

  static std::string read(void* program, const char* getSize, const char* get) {
    size_t size = 0;
    callLibrary(getSize, program, &size);
    std::string bytes(size, 0);
    if (size > 0) callLibrary(get, program, bytes.data());
    return bytes;
  }

  void OnOK() override {
    auto result = Napi::Object::New(Env());
    result["symbol"] = symbol_;
    result["cubin"] = Napi::Buffer<char>::Copy(Env(), cubin_.data(), cubin_.size());
    result["log"] = log_;
    promise.Resolve(result);
  }

  void OnError(const Napi::Error& error) override { promise.Reject(error.Value()); }

  std::string source_, name_, symbol_, cubin_, log_;
  std::vector<std::string> flags_;
};

Napi::Value compile(Call call) {
  auto* compilation = new Compilation(call);  // It deletes itself.
  compilation->Queue();
  return compilation->promise.Promise();
}

Napi::Object initialize(Napi::Env, Napi::Object exports) {
  exportFunction<openLibrary>(exports, "open");
  exportFunction<prepare>(exports, "prepare");
  exportFunction<compile>(exports, "compile");
  return exports;
}

}  // namespace
}  // namespace warpfuse

using warpfuse::initialize;
NODE_API_MODULE(nvrtc, initialize)
