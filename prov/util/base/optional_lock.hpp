#pragma once

#include <sched.h>

#include <atomic>

namespace weft {

/// A lock for short sections that costs one predicted branch when the threading level needs none.
class OptionalLock {
 public:
  explicit constexpr OptionalLock(bool needed = true) noexcept : needed_(needed) {}

  [[nodiscard]] bool needed() const noexcept { return needed_; }

  void lock() noexcept {
    // The acquire pairs with the release in unlock().
    if (needed_ && held_.exchange(true, std::memory_order_acquire)) wait_and_lock();
  }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  [[gnu::cold, gnu::noinline]] void wait_and_lock() noexcept {
    constexpr unsigned kSpinsBeforeYielding = 200;
    unsigned spins = 0;
    while (held_.load(std::memory_order_relaxed) || held_.exchange(true, std::memory_order_acquire)) {
      if (++spins > kSpinsBeforeYielding) sched_yield();
    }
  }

  std::atomic<bool> held_{false};
  const bool needed_;
};

}  // namespace weft
