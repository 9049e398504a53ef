#pragma once

#include <chrono>
#include <thread>

namespace weft {

/// Waits for another thread for a limited time. It reads no clock until the first wait.
class Patience {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Patience(Clock::duration limit = Clock::duration::max()) : limit_(limit) {}

  /// Gives up the processor once. False when the time is spent.
  bool wait() noexcept {
    const Clock::time_point now = Clock::now();
    if (waits_++ == 0) start_ = now;
    if (now - start_ > limit_) return false;
    // Yielding alone would starve a thread of lower priority.
    if (waits_ <= kYields) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
    return true;
  }

 private:
  static constexpr unsigned kYields = 64;

  Clock::duration limit_;
  Clock::time_point start_;
  unsigned waits_ = 0;
};

}  // namespace weft
