// How a large body is copied into the pool.
#pragma once

#include "base/copy.hpp"
#include "base/copy_contest.hpp"
#include "fi/link.hpp"
#include "tuning.hpp"

namespace weft::shm {

/// A receiver that shares our last-level cache gets a body fastest from there. For one that does not, each
/// cached store must first take its line back, and writing straight to memory is twice as fast or more.
class BodyWriter {
 public:
  /// The bytes are visible before any later store.
  void write(std::byte* to, Bytes body) noexcept {
    if (body.size() < kLeastUncachedBody) {
      copy_bytes(to, body.data(), body.size());
    } else {
      contest_.copy(kWays, to, body.data(), body.size());
    }
  }

  [[nodiscard]] bool uncached() const noexcept { return contest_.rival_leads(); }

 private:
  static constexpr CopyContest::Ways kWays{copy_bytes, copy_uncached, kUncachedAdvantage};

  CopyContest contest_;
};

}  // namespace weft::shm
