#include "mr/cache_limits.hpp"

#include <linux/capability.h>
#include <rdma/fi_errno.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <optional>

#include "base/text.hpp"
#include "mr/mappings.hpp"

namespace weft {
namespace {

constexpr std::size_t kBytesPerEntry = 16 * 1024;
constexpr std::size_t kFewestEntries = 16;
constexpr std::size_t kMostEntries = 16384;

/// These variables are libfabric's, so they have its syntax and not that of a Setting.
std::optional<std::size_t> fabric_number(const char* variable) {
  const char* const value = std::getenv(variable);
  const std::string_view digits = value != nullptr ? value : "";
  constexpr std::string_view kBlanks = " \t\r\n";
  if (digits.find_first_not_of(kBlanks) == std::string_view::npos) return std::nullopt;
  char* end = nullptr;
  errno = 0;
  const std::size_t number = std::strtoull(value, &end, 0);
  if (errno != 0 || digits.find('-') != std::string_view::npos ||
      std::string_view(end).find_first_not_of(kBlanks) != std::string_view::npos) {
    refuse(FI_EINVAL, "{} is '{}', but must be a whole number without a unit", variable, value);
  }
  return number;
}

/// Nothing if there is no limit, or if this process is exempt.
std::optional<std::size_t> locked_memory_limit() noexcept {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> capabilities{};
  syscall(SYS_capget, &header, capabilities.data());
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if ((capabilities[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0 || limit.rlim_cur == RLIM_INFINITY) {
    return std::nullopt;
  }
  return limit.rlim_cur;
}

}  // namespace

CacheLimits CacheLimits::from_environment() {
  std::size_t bytes = fabric_number("FI_MR_CACHE_MAX_SIZE").value_or(0);
  if (bytes == 0) {
    bytes = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * page_size() / 4;
    // The other half is left for the links' buffers and the application's regions.
    if (const std::optional<std::size_t> limit = locked_memory_limit()) bytes = std::min(bytes, *limit / 2);
  }
  const std::size_t entries = std::clamp(bytes / kBytesPerEntry, kFewestEntries, kMostEntries);
  return {.bytes = bytes, .entries = fabric_number("FI_MR_CACHE_MAX_COUNT").value_or(entries)};
}

void report_pin_shortage(std::size_t bytes) noexcept {
  static constinit std::atomic<bool> said{false};
  if (said.exchange(true)) return;
  if (const std::optional<std::size_t> limit = locked_memory_limit()) {
    warn("cannot pin {} more bytes within RLIMIT_MEMLOCK (ulimit -l) of {} bytes, so data is copied", bytes,
         *limit);
  } else {
    warn("cannot pin {} more bytes for lack of memory or device resources, so data is copied", bytes);
  }
}

}  // namespace weft
