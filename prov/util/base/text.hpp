// Formatting for cold paths. Only text.cpp compiles fmt's implementation.
#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>

#include "fi/diagnostics.hpp"

namespace weft {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);
void log_arguments(LogLevel level, fmt::string_view pattern, fmt::format_args arguments) noexcept;

template <typename... Args>
std::string text(fmt::format_string<Args...> pattern, Args&&... args) {
  return format_arguments(pattern, fmt::make_format_args(args...));
}

template <typename... Args>
[[gnu::cold]] void warn(fmt::format_string<Args...> pattern, Args&&... args) noexcept {
  log_arguments(LogLevel::warn, pattern, fmt::make_format_args(args...));
}

template <typename... Args>
[[gnu::cold]] void inform(fmt::format_string<Args...> pattern, Args&&... args) noexcept {
  log_arguments(LogLevel::info, pattern, fmt::make_format_args(args...));
}

/// Throws an Error.
template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(int code, fmt::format_string<Args...> pattern,
                                                   Args... args) {
  throw Error(code, format_arguments(pattern, fmt::make_format_args(args...)));
}

}  // namespace weft
