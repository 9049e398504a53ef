#pragma once

#include <atomic>
#include <memory>

namespace weft {

class Monitor;

/// Each throws an Error that says why that monitor does not work here.
std::unique_ptr<Monitor> start_userfault_monitor();
std::unique_ptr<Monitor> start_ummunotify_monitor();

/// The monitor that the setting names, or else the first that works. Null if there is none.
std::unique_ptr<Monitor> start_chosen_monitor();

/// The process's one monitor. It starts when first needed and stops with the last holder.
class ProcessMonitor {
 public:
  using Starter = std::unique_ptr<Monitor> (*)();

  /// The first holder's `starter` counts.
  static std::shared_ptr<ProcessMonitor> hold(Starter starter = start_chosen_monitor);

  explicit ProcessMonitor(Starter starter);
  ~ProcessMonitor();

  /// Null if no monitor works.
  [[nodiscard]] Monitor* start() noexcept;
  [[nodiscard]] Monitor* if_started() const noexcept {
    // Pairs with the release in start().
    return tried_.load(std::memory_order_acquire) ? monitor_.get() : nullptr;
  }

 private:
  Starter starter_;
  std::unique_ptr<Monitor> monitor_;
  std::atomic<bool> tried_{false};
};

}  // namespace weft
