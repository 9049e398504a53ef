// What the channels of one endpoint share about loans.
#pragma once

#include <chrono>
#include <cstdint>
#include <limits>

#include "fi/control.hpp"
#include "fi/settings.hpp"

namespace weft::shm {

using Clock = Control::Clock;

inline constexpr Setting kDirectCopy{
    "direct_copy", "Copy long messages straight between processes: auto, always or never (default: auto)"};

struct LoanRules {
  enum class Use : std::uint8_t { never, where_faster, always };

  /// Both throw if kDirectCopy has a bad value.
  static Use requested_use();
  static Use possible_use();

  /// How long one end waits for the other to begin on `size` bytes.
  [[nodiscard]] Clock::duration patience(std::size_t size) const noexcept;

  const Use use = possible_use();
  /// Loans have been slower, and no channel begins a trial before this.
  Clock::time_point paused_until;
  /// The least that a loan has ever taken, in nanoseconds for each byte. Until `doubted_at`, frames that beat
  /// it get no trial.
  float best_cost = std::numeric_limits<float>::max();
  Clock::time_point doubted_at;
};

}  // namespace weft::shm
