#pragma once

#include <memory>

#include "fi/registrar.hpp"
#include "mr/monitor.hpp"
#include "mr/process_monitor.hpp"

namespace weft {

/// Throws an Error if the setting names no known monitor. Starts nothing.
void check_monitor_setting();

/// Tells whether a range still has the pages that it had. Thread-safe.
class MemoryWatch {
 public:
  /// Null unless the whole range is mapped, readable, writable if asked, and the monitor can vouch for it.
  [[nodiscard]] static std::unique_ptr<MemoryWatch> start(MemoryRange range, bool writable) noexcept;
  ~MemoryWatch();

  /// False for good once pages may have left. Judged from events, with no system call if there were none.
  [[nodiscard]] bool intact() noexcept { return monitor_->intact(watch_); }
  /// As intact(), and also asks the kernel about releases that are under way or send no event.
  [[nodiscard]] bool verify() noexcept;

 private:
  MemoryWatch() = default;

  std::shared_ptr<ProcessMonitor> holder_ = ProcessMonitor::hold();
  Monitor* monitor_ = nullptr;
  Watch watch_;
};

}  // namespace weft
