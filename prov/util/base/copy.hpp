#pragma once

#include <cstddef>
#include <cstring>

namespace weft {

/// Copies up to 64 bytes without a call.
inline void copy_short(std::byte* to, const std::byte* from, std::size_t size) noexcept {
  const auto copy_both_ends = [&](std::size_t width) __attribute__((always_inline)) {
    std::memcpy(to, from, width);
    std::memcpy(to + size - width, from + size - width, width);
  };
  if (size > 16) {
    size > 32 ? copy_both_ends(32) : copy_both_ends(16);
  } else if (size >= 8) {
    copy_both_ends(8);
  } else if (size >= 4) {
    copy_both_ends(4);
  } else if (size != 0) {
    copy_both_ends(1);
    to[size / 2] = from[size / 2];
  }
}

/// As memcpy, but quicker for the short, and a null pointer may go with size 0.
inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t size) noexcept {
  if (size <= 64) return copy_short(to, from, size);
  std::memcpy(to, from, size);
}

}  // namespace weft
