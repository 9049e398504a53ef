#pragma once

#include <atomic>

#include "base/descriptor.hpp"

namespace weft::verbs {

/// Tells poll() that something other than a completion needs it, and wakes a caller who sleeps.
/// The flag is relaxed: what it announces is read under the control lock.
class Attention {
 public:
  void call() noexcept {
    if (!wanted_.exchange(true, std::memory_order_relaxed)) signal_.raise();
  }
  [[nodiscard]] bool wanted() const noexcept { return wanted_.load(std::memory_order_relaxed); }
  /// With the control lock held, before looking at what was announced.
  void give() noexcept { wanted_.store(false, std::memory_order_relaxed); }
  [[nodiscard]] const Signal& signal() const noexcept { return signal_; }

 private:
  std::atomic<bool> wanted_{false};
  Signal signal_;
};

}  // namespace weft::verbs
