// How a large body is copied into the pool.
#pragma once

#include <array>
#include <cstring>

#include "base/copy.hpp"
#include "fi/link.hpp"
#include "tuning.hpp"

namespace weft::shm {

/// A receiver that shares our last-level cache gets a body fastest from there. For one that does not, each
/// cached store must first take its line back, and writing straight to memory is twice as fast or more.
/// Topology does not tell which holds, since schedulers and hypervisors move processes. So one channel's
/// writer times both ways now and then, and keeps to the better.
class BodyWriter {
 public:
  /// The bytes are visible before any later store.
  void write(std::byte* to, Bytes body) noexcept {
    if (body.size() < kLeastUncachedBody) {
      copy_bytes(to, body.data(), body.size());
    } else if (--until_trial_ > 0) [[likely]] {
      write(to, body, uncached_);
    } else {
      write_on_trial(to, body);
    }
  }

  [[nodiscard]] bool uncached() const noexcept { return uncached_; }

 private:
  static void write(std::byte* to, Bytes body, bool uncached) noexcept {
    (uncached ? copy_uncached : copy_bytes)(to, body.data(), body.size());
  }
  void write_on_trial(std::byte* to, Bytes body) noexcept;

  /// Counts on below zero through a trial.
  int until_trial_ = kFirstTrial;
  int interval_ = kFirstTrial;
  /// This trial's nanoseconds for each byte: cached, then uncached.
  std::array<std::array<float, kTrialBodies>, 2> costs_{};
  bool uncached_ = false;
};

}  // namespace weft::shm
