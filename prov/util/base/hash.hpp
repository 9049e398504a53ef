#pragma once

#include <cstdint>

namespace weft {

/// Hashes two words so that every bit of each reaches the low bits of the result.
inline std::uint64_t mix(std::uint64_t first, std::uint64_t second) noexcept {
  const auto fold = [](std::uint64_t word) {
    const __uint128_t product = static_cast<__uint128_t>(word) * 0x9e3779b97f4a7c15U;
    return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
  };
  return fold(fold(first) + second);
}

}  // namespace weft
