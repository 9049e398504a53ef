#include "endpoint/progress_thread.hpp"

#include "base/process.hpp"

namespace weft {

ProgressThread::ProgressThread(Driven& drive, std::atomic<bool>& polled) {
  waitable_.attach(drive);
  static_cast<void>(waitable_.descriptor());  // opened here, where a failure can be reported
  thread_ = start_thread("weft-progress", [this, &polled] { run(polled); });
}

ProgressThread::~ProgressThread() {
  stopping_ = true;
  waitable_.notify();
  thread_.join();
}

void ProgressThread::run(std::atomic<bool>& polled) noexcept {
  // While a caller polls, an armed link would cost each sender a system call, and us a fight for the lock.
  constexpr std::chrono::milliseconds kStandAside{1};
  const auto interrupted = [&] { return stopping_ || polled.load(std::memory_order_relaxed); };
  while (!stopping_) {
    if (polled.exchange(false, std::memory_order_relaxed)) {
      std::this_thread::sleep_for(kStandAside);
    } else {
      waitable_.wait(-1, std::ref(interrupted));
    }
  }
}

}  // namespace weft
