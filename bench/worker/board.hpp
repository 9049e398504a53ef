#pragma once

#include <cstdint>
#include <memory>

#include "worker/buffer.hpp"
#include "worker/control.hpp"

namespace weft::bench {

/// Maps the same zeroed memory in both workers. Returns null if they are on different hosts.
Mapping share_memory(Control& control, std::size_t length);

/// What two workers on one host share, apart from the library that is measured.
class Board {
 public:
  explicit Board(Control& control);

  /// False if the workers are on different hosts; nothing else may then be called.
  explicit operator bool() const { return memory_ != nullptr; }
  /// Both call this. Returns the nanoseconds that a cache line takes from one processor to the other.
  double time_cache_line();
  void wake_follower();
  void sleep_until_woken();

 private:
  struct Shared;
  [[nodiscard]] Shared& shared() const;

  Mapping memory_;
  bool leads_;
  std::uint64_t turn_ = 0;
};

}  // namespace weft::bench
