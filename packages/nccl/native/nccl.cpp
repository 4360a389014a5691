// NCCL, opened on demand. Calls give NCCL's status; what to do about it is decided in TypeScript (src/binding.ts).
#include <warpfuse/library.h>

#include <cstring>
#include <memory>
#include <thread>

namespace warpfuse {
namespace {

struct UniqueId {
  char bytes[128];
};

// ncclConfig_t as NCCL 2.14 had it, which later versions accept. Without blocking, every wait can have a time limit.
struct Config {
  size_t size = sizeof(Config);
  unsigned magic = 0xcafebeef, version = 21400;
  int blocking = 0;
};

Napi::Value status(Call call, int value) { return Napi::Number::New(call.Env(), value); }

Napi::Value uniqueId(Call call) {
  return status(call, callLibrary("ncclGetUniqueId", call[0].As<Napi::Uint8Array>().Data()));
}

Napi::Value join(Call call) {
  check(cudaSetDevice(number<int>(call[0])));
  UniqueId id;
  memcpy(&id, call[1].As<Napi::Uint8Array>().Data(), sizeof id);
  Config config;
  void* communicator = nullptr;
  auto joined = Napi::Object::New(call.Env());
  joined["status"] =
      callLibrary("ncclCommInitRankConfig", &communicator, number<int>(call[3]), id, number<int>(call[2]), &config);
  joined["handle"] = handleValue(call.Env(), communicator);
  return joined;
}

Napi::Value poll(Call call) {
  int pending = 0;
  const int own = callLibrary("ncclCommGetAsyncError", handle<void*>(call[0]), &pending);
  return status(call, own != 0 ? own : pending);
}

Napi::Value abort(Call call) { return status(call, callLibrary("ncclCommAbort", handle<void*>(call[0]))); }

Napi::Value finalize(Call call) { return status(call, callLibrary("ncclCommFinalize", handle<void*>(call[0]))); }

// Destroying waits for this machine's other ranks, so it gets a thread. Gives a function that tells whether it is over.
Napi::Value destroy(Call call) {
  auto isOver = std::make_shared<std::atomic<bool>>(false);
  std::thread([isOver, communicator = handle<void*>(call[0])] {
    callLibrary("ncclCommDestroy", communicator);
    *isOver = true;
  }).detach();
  return Napi::Function::New(call.Env(), [isOver](Call ask) { return Napi::Boolean::New(ask.Env(), *isOver); });
}

Napi::Value explain(Call call) {
  const std::string kind = callLibrary<const char*>("ncclGetErrorString", number<int>(call[0]));
  const std::string detail = callLibrary<const char*>("ncclGetLastError", nullptr);
  return Napi::String::New(call.Env(), detail.empty() ? kind : kind + ": " + detail);
}

// collective(name, { source, target, count, type, argument?, handle, stream }). The argument is a reduction or a root.
Napi::Value collective(Call call) {
  const std::string name = call[0].As<Napi::String>();
  const auto fields = call[1].As<Napi::Object>();
  auto pointer = [&](const char* field) { return handle<void*>(fields.Get(field)); };
  auto run = [&](auto... argument) {
    return callLibrary(name.c_str(), pointer("source"), pointer("target"), number<size_t>(fields.Get("count")),
                       number<int>(fields.Get("type")), argument..., pointer("handle"), pointer("stream"));
  };
  return status(call, fields.Get("argument").IsUndefined() ? run() : run(number<int>(fields.Get("argument"))));
}

Napi::Object initialize(Napi::Env, Napi::Object exports) {
  exportFunction<openLibrary>(exports, "open");
  exportFunction<uniqueId>(exports, "uniqueId");
  exportFunction<join>(exports, "join");
  exportFunction<poll>(exports, "poll");
  exportFunction<abort>(exports, "abort");
  exportFunction<finalize>(exports, "finalize");
  exportFunction<destroy>(exports, "destroy");
  exportFunction<explain>(exports, "explain");
  exportFunction<collective>(exports, "collective");
  return exports;
}

}  // namespace
}  // namespace warpfuse

using warpfuse::initialize;
NODE_API_MODULE(nccl, initialize)
