#pragma once

#include <atomic>
#include <cstdint>

#include "completion/waitable.hpp"

namespace weft {

class Counter : public Waitable {
 public:
  explicit Counter(bool shared) noexcept : Waitable(shared), shared_(shared) {}

  /// Counts one operation of an endpoint.
  void count(bool failed) noexcept {
    std::atomic<std::uint64_t>& value = failed ? errors : successes;
    if (shared_) {
      ++value;
    } else {
      value.store(value.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);  // one thread only
    }
    notify();
  }

  /// Whoever else changes these calls notify().
  std::atomic<std::uint64_t> successes{0};
  std::atomic<std::uint64_t> errors{0};

 private:
  const bool shared_;
};

}  // namespace weft
