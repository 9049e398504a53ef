// The interface of /dev/ummunotify, an out-of-tree driver that passes on the kernel's MMU notifiers.
#pragma once

#include <sys/ioctl.h>

#include <cstdint>

namespace weft::ummunotify {

inline constexpr const char* kPath = "/dev/ummunotify";

struct Region {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t cookie = 0;
  std::uint32_t flags = 0;
  std::uint32_t reserved = 0;
};
static_assert(sizeof(Region) == 32);

struct Event {
  static constexpr std::uint32_t kInvalidation = 0;

  std::uint32_t type;
  std::uint32_t flags;
  std::uint64_t hint_start;
  std::uint64_t hint_end;
  /// The region's cookie in an invalidation.
  std::uint64_t cookie_or_counter;
};
static_assert(sizeof(Event) == 32);

inline constexpr unsigned long kRegisterRegion = _IOW('U', 2, Region);
inline constexpr unsigned long kUnregisterRegion = _IOW('U', 3, std::uint64_t);

}  // namespace weft::ummunotify
