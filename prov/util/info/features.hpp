// The one table of features. fi_getinfo, `weft info` and fi_weft_link(3) all draw on it.
#pragma once

#include <rdma/fabric.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "fi/link.hpp"

namespace weft {

enum class Supplier : std::uint8_t { link, framework };

struct Feature {
  std::string_view name;
  /// The capabilities that it adds to the offer.
  std::uint64_t caps;
  /// The least level at which a link supplies it. Empty if the framework always does.
  std::optional<Level> needs;
  /// How the framework supplies it over any other link.
  std::string_view otherwise;

  [[nodiscard]] constexpr Supplier supplier(Level level) const noexcept {
    return needs && level >= *needs ? Supplier::link : Supplier::framework;
  }
};

inline constexpr std::array kFeatures{
    Feature{"small messages", FI_MSG | FI_SEND | FI_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM, Level::frames, ""},
    Feature{"large messages", FI_MSG, Level::bulk, "copies them through frames after the match"},
    Feature{"tag matching", FI_TAGGED | FI_DIRECTED_RECV, std::nullopt, "matches on the receiver's CPU"},
    Feature{"multi-receive", FI_MULTI_RECV, std::nullopt, "divides the buffer as messages match"},
    Feature{"source addresses", FI_SOURCE | FI_SOURCE_ERR, std::nullopt, "knows each channel's peer"},
    Feature{"RMA", FI_RMA | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE, Level::one_sided,
            "sends frames that the target's CPU serves"},
    Feature{"scalable registration", FI_RMA, std::nullopt, "translates keys and offsets at the target"},
    Feature{"remote counters", FI_RMA_EVENT, std::nullopt, "sends counted accesses through the target"},
    Feature{"atomics", FI_ATOMIC, std::nullopt, "runs them on the target's CPU"},
    Feature{"fence", FI_FENCE, std::nullopt, "holds the operation until earlier ones are done"},
};

inline constexpr std::uint64_t kOfferedCaps = [] {
  std::uint64_t caps = 0;
  for (const Feature& feature : kFeatures) caps |= feature.caps;
  return caps;
}();

constexpr std::string_view name_of(Level level) noexcept {
  constexpr std::array<std::string_view, 3> kNames{"frames", "bulk", "one_sided"};
  return kNames[static_cast<std::size_t>(level)];
}

constexpr std::string_view name_of(Supplier supplier) noexcept {
  return supplier == Supplier::link ? "link" : "framework";
}

}  // namespace weft
