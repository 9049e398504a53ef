#include "fi/settings.hpp"

#include <cctype>
#include <charconv>
#include <cstdlib>

#include "base/identity.hpp"
#include "base/text.hpp"

namespace weft {

std::string Setting::variable() const {
  std::string result = weft::text("FI_{}_{}", identity.provider.name, name);
  for (char& letter : result) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return result;
}

std::optional<std::string> Setting::text() const {
  constexpr std::string_view kBlanks = " \t\r\n";
  const char* const raw = std::getenv(variable().c_str());
  const std::string_view value = raw != nullptr ? raw : "";
  const std::size_t first = value.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return std::nullopt;
  return std::string(value.substr(first, value.find_last_not_of(kBlanks) + 1 - first));
}

std::optional<std::uint64_t> Setting::number(std::uint64_t least, std::uint64_t most) const {
  const std::optional<std::string> value = text();
  if (!value) return std::nullopt;

  std::string_view digits = *value;
  const std::size_t unit = std::string_view("kKmMgG").find(digits.back());
  const unsigned shift = unit == std::string_view::npos ? 0 : 10 * (static_cast<unsigned>(unit) / 2 + 1);
  if (shift != 0) digits.remove_suffix(1);
  const bool hexadecimal = digits.starts_with("0x") || digits.starts_with("0X");
  if (hexadecimal) digits.remove_prefix(2);

  std::uint64_t count = 0;
  const char* const end = digits.data() + digits.size();
  const std::from_chars_result parsed = std::from_chars(digits.data(), end, count, hexadecimal ? 16 : 10);
  if (parsed.ec != std::errc{} || parsed.ptr != end || count > most >> shift || count << shift < least) {
    reject(weft::text("a whole number from {} to {}", least, most));
  }
  return count << shift;
}

void Setting::reject(std::string_view expected) const {
  refuse(FI_EINVAL, "{} is '{}', but must be {}", variable(), text().value_or(""), expected);
}

}  // namespace weft
