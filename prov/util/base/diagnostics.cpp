#include "fi/diagnostics.hpp"

#include <rdma/providers/fi_log.h>

#include <cerrno>
#include <system_error>

#include "base/identity.hpp"
#include "base/text.hpp"

namespace weft {
namespace {

fi_log_level fabric_level(LogLevel level) { return level == LogLevel::warn ? FI_LOG_WARN : FI_LOG_INFO; }

}  // namespace

void throw_errno(std::string_view action) {
  const int code = errno;
  refuse(code, "{}: {}", action, std::generic_category().message(code));
}

bool log_enabled(LogLevel level) noexcept {
  return fi_log_enabled(&identity.provider, fabric_level(level), FI_LOG_CORE) != 0;
}

void log_line(LogLevel level, std::string_view line) noexcept {
  if (!log_enabled(level)) return;
  const int saved = errno;
  fi_log(&identity.provider, fabric_level(level), FI_LOG_CORE, identity.provider.name, 0, "%.*s\n",
         static_cast<int>(line.size()), line.data());
  errno = saved;
}

}  // namespace weft
