#define FMT_HEADER_ONLY
#include "base/text.hpp"

#include <fmt/format.h>

namespace weft {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

void log_arguments(LogLevel level, fmt::string_view pattern, fmt::format_args arguments) noexcept {
  if (!log_enabled(level)) return;
  try {
    log_line(level, fmt::vformat(pattern, arguments));
  } catch (const std::exception&) {
    log_line(level, {pattern.data(), pattern.size()});
  }
}

}  // namespace weft
