// Errors and log lines.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace weft {

/// A refusal with its cause. Whoever catches it logs it, so the thrower does not.
class Error : public std::runtime_error {
 public:
  /// `code` is a positive FI_* or errno value.
  Error(int code, const std::string& cause) : std::runtime_error(cause), code_(code) {}
  [[nodiscard]] int code() const noexcept { return code_; }

 private:
  int code_;
};

/// Throws an Error for errno, with the text "`action`: `description of errno`".
[[noreturn]] void throw_errno(std::string_view action);

enum class LogLevel { warn, info };

[[nodiscard]] bool log_enabled(LogLevel level) noexcept;
/// Writes one line through libfabric's log, which FI_LOG_LEVEL switches on.
void log_line(LogLevel level, std::string_view line) noexcept;

}  // namespace weft
