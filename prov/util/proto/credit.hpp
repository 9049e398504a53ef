// Flow control. A sender spends credit on each message; the receiver returns it unless it already stores too
// much. Without byte credit a sender still announces its messages, so matching goes on. Without message
// credit it waits.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/limits.hpp"

namespace weft {

struct Credit {
  std::int64_t messages = 0;
  std::int64_t bytes = 0;
};

/// What each side may send before it has heard anything; also what one peer may add to a full store.
inline constexpr Credit kFirstCredit{.messages = 1024, .bytes = 64 << 10};

/// Messages up to the inject size always travel whole, and cost no byte credit.
constexpr std::int64_t byte_cost(std::size_t size) noexcept {
  return size <= limits::kInjectSize ? 0 : static_cast<std::int64_t>(size);
}

/// The receiver's account of one connection.
struct Account {
  /// What the peer may still send, as far as we have seen.
  Credit granted = kFirstCredit;
  /// Grant more below this.
  Credit low = {kFirstCredit.messages / 2, kFirstCredit.bytes};
  /// Its unexpected messages.
  Credit stored;

  [[nodiscard]] bool runs_low() const noexcept {
    return granted.messages < low.messages || granted.bytes < low.bytes;
  }

  /// The credit that the peer should hold, given the endpoint's free `room` and how many share it.
  [[nodiscard]] Credit target(Credit room, std::int64_t connections) const noexcept {
    // Half of it must cover what a link holds in flight, or a steady stream falls back to announcing.
    constexpr Credit kMost{.messages = 8192, .bytes = 8 << 20};
    const auto share = [&](std::int64_t Credit::*part) {
      if (room.*part <= 0) return std::max<std::int64_t>(kFirstCredit.*part - stored.*part, 0);
      return std::clamp(room.*part / (2 * connections), kFirstCredit.*part, kMost.*part);
    };
    return {share(&Credit::messages), share(&Credit::bytes)};
  }
};

}  // namespace weft
