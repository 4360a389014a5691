// An NCCL communicator, and the watchdog that aborts it when JavaScript's thread cannot.
#pragma once
#include <warpfuse/library.h>

#include <chrono>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

namespace warpfuse {

using Milliseconds = std::chrono::duration<double, std::milli>;

// In place of NCCL's status, once the communicator is being aborted or destroyed. ENDED in src/binding.ts.
constexpr int kEnded = -1;

class Communicator {
 public:
  // `nativeCalls` is core's count, which is odd during a call.
  Communicator(void* nccl, int32_t& nativeCalls, Milliseconds limit)
      : nccl_(nccl),
        watchdog_([this, &nativeCalls, limit](std::stop_token stop) { watch(stop, nativeCalls, limit); }) {}

  // Gives the status of `call(ncclComm_t)`. NCCL allows no abort during a call, hence the lock.
  int use(auto call) {
    const std::lock_guard lock(mutex_);
    return nccl_ ? call(nccl_) : kEnded;
  }

  // Starts ncclCommAbort or ncclCommDestroy, unless one has been. They wait for graphs and ranks, so they get a thread.
  void end(const char* function) {
    const std::lock_guard lock(mutex_);
    if (!nccl_) return;
    watchdog_.request_stop();
    std::thread([function, nccl = std::exchange(nccl_, nullptr), isOver = isOver_] {
      callLibrary(function, nccl);
      *isOver = true;
    }).detach();
  }

  bool isOver() const { return *isOver_; }

 private:
  // Loading a kernel, freeing memory and launching into a full queue all block behind a collective that waits for a
  // lost rank. The blocked call may hold the driver's locks, so this asks the driver nothing.
  void watch(std::stop_token stop, int32_t& nativeCalls, Milliseconds limit) {
    constexpr Milliseconds kTick(100);
    Milliseconds blocked(0);
    for (int32_t before = 0; !stop.stop_requested(); std::this_thread::sleep_for(kTick)) {
      const int32_t now = std::atomic_ref(nativeCalls).load();
      blocked = now % 2 != 0 && now == before ? blocked + kTick : Milliseconds(0);
      before = now;
      if (blocked > limit) end("ncclCommAbort");
    }
  }

  std::mutex mutex_;
  void* nccl_;
  std::shared_ptr<std::atomic<bool>> isOver_ = std::make_shared<std::atomic<bool>>(false);
  std::jthread watchdog_;
};

}  // namespace warpfuse
