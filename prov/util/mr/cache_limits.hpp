#pragma once

#include <cstddef>

namespace weft {

/// How much all the registration caches of a process may keep.
struct CacheLimits {
  /// From libfabric's two variables, or else from the locked-memory limit. Throws an Error for a bad value.
  static CacheLimits from_environment();

  std::size_t bytes = 0;
  std::size_t entries = 0;
};

/// Logs, once in a process, that `bytes` more could not be pinned, and the limit that probably forbade it.
void report_pin_shortage(std::size_t bytes) noexcept;

}  // namespace weft
