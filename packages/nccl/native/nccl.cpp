// NCCL, opened on demand. Calls give NCCL's status; what to do about it is decided in TypeScript (src/binding.ts).
#include <cstring>

#include "communicator.h"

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

Communicator& communicator(Napi::Value value) { return *value.As<Napi::External<Communicator>>().Data(); }

// join({ ordinal, id, rank, size, limitMilliseconds, nativeCalls })
Napi::Value join(Call call) {
  const auto fields = call[0].As<Napi::Object>();
  check(cudaSetDevice(number<int>(fields.Get("ordinal"))));
  UniqueId id;
  memcpy(&id, fields.Get("id").As<Napi::Uint8Array>().Data(), sizeof id);
  Config config;
  void* nccl = nullptr;
  auto joined = Napi::Object::New(call.Env());
  joined["status"] = callLibrary("ncclCommInitRankConfig", &nccl, number<int>(fields.Get("size")), id,
                                 number<int>(fields.Get("rank")), &config);
  const Milliseconds limit(fields.Get("limitMilliseconds").As<Napi::Number>().DoubleValue());
  auto* made = new Communicator(nccl, fields.Get("nativeCalls").As<Napi::Int32Array>()[0], limit);
  joined["handle"] =
      Napi::External<Communicator>::New(call.Env(), made, [](Napi::Env, Communicator* it) { delete it; });
  return joined;
}

Napi::Value poll(Call call) {
  int pending = 0;
  const int own =
      communicator(call[0]).use([&](void* nccl) { return callLibrary("ncclCommGetAsyncError", nccl, &pending); });
  return status(call, own != 0 ? own : pending);
}

Napi::Value finalize(Call call) {
  return status(call, communicator(call[0]).use([](void* nccl) { return callLibrary("ncclCommFinalize", nccl); }));
}

void abort(Call call) { communicator(call[0]).end("ncclCommAbort"); }

void destroy(Call call) { communicator(call[0]).end("ncclCommDestroy"); }

Napi::Value isOver(Call call) { return Napi::Boolean::New(call.Env(), communicator(call[0]).isOver()); }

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
    return communicator(fields.Get("handle")).use([&](void* nccl) {
      return callLibrary(name.c_str(), pointer("source"), pointer("target"), number<size_t>(fields.Get("count")),
                         number<int>(fields.Get("type")), argument..., nccl, pointer("stream"));
    });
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
  exportFunction<isOver>(exports, "isOver");
  exportFunction<explain>(exports, "explain");
  exportFunction<collective>(exports, "collective");
  return exports;
}

}  // namespace
}  // namespace warpfuse

using warpfuse::initialize;
NODE_API_MODULE(nccl, initialize)
