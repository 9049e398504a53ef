// Environment variables, listed by `fi_info -g`.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft {

/// The setting named "peer_timeout" is the variable FI_WEFT_PEER_TIMEOUT in a provider named "weft".
/// Reading one looks at the environment each time. Blanks around a value are dropped, and an empty value
/// counts as unset.
struct Setting {
  const char* name;
  const char* help;

  [[nodiscard]] std::string variable() const;
  [[nodiscard]] std::optional<std::string> text() const;
  /// Decimal or 0x hexadecimal, with an optional K, M or G (powers of 1024). Rejects all else.
  [[nodiscard]] std::optional<std::uint64_t> number(std::uint64_t least, std::uint64_t most) const;
  /// Throws an Error with FI_EINVAL that names the variable, its value and what was `expected`.
  [[noreturn]] void reject(std::string_view expected) const;
};

}  // namespace weft
