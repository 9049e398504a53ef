#pragma once

#include <atomic>
#include <thread>

#include "completion/waitable.hpp"

namespace weft {

/// Drives an endpoint when its callers do not, and sleeps when there is nothing to do.
class ProgressThread {
 public:
  /// `drive` is the thread's own view of the endpoint; callers that poll set `polled`.
  ProgressThread(Driven& drive, std::atomic<bool>& polled);
  ~ProgressThread();

 private:
  void run(std::atomic<bool>& polled) noexcept;

  Waitable waitable_{true};
  std::atomic<bool> stopping_{false};
  std::thread thread_;
};

}  // namespace weft
