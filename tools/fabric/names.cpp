#include "fabric/names.hpp"

#include <algorithm>
#include <cctype>

#include "base/text.hpp"
#include "fabric/scanner.hpp"

namespace weft::fabric {
namespace {

/// The length of the printable UTF-8 character at the front, or zero.
std::size_t character_length(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return lead >= ' ' && lead != 0x7f ? 1 : 0;
  const std::size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc0 || lead > 0xf4 || bytes.size() < length) return 0;
  char32_t point = lead & (0x7fU >> length);
  for (const char next : bytes.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    point = point << 6 | (next & 0x3f);
  }
  // Below these lie the C1 controls and the overlong forms.
  constexpr std::array<char32_t, 3> kLowest{0xa0, 0x800, 0x10000};
  return point >= kLowest[length - 2] && point <= 0x10ffff && (point < 0xd800 || point > 0xdfff) ? length : 0;
}

bool is_hex_digit(char letter) { return std::isxdigit(static_cast<unsigned char>(letter)) != 0; }

bool at_guid(Scanner line) {
  if (line.at_digit()) return true;
  const std::string_view word = line.word();
  return word.size() == 2 * sizeof(Guid) && std::all_of(word.begin(), word.end(), is_hex_digit);
}

/// infiniband-diags takes plain digits as decimal. A leading zero or a letter can only mean hexadecimal.
Guid read_guid(Scanner& line) {
  const std::string_view word = Scanner(line).word();
  if (!at_guid(line)) line.fail_expecting("a GUID");
  const bool decimal = word[0] != '0' && word.find_first_not_of("0123456789") == std::string_view::npos;
  const Guid guid = decimal ? line.decimal<Guid>("a GUID") : line.hexadecimal<Guid>("a GUID");
  if (!line.rest().empty() && line.rest().data() < word.data() + word.size() && line.rest()[0] != '"')
    line.fail_expecting("a blank after the GUID");
  return guid;
}

std::string_view read_name(Scanner& line) {
  const std::string_view rest = line.rest();
  if (line.done()) line.fail_expecting("a name");
  if (rest[0] != '"') return trimmed(rest.substr(0, rest.find('#')));
  const std::size_t close = rest.find('"', 1);
  if (close == std::string_view::npos) line.fail("the name lacks its closing quote");
  line.skip(close + 1);
  if (!line.done()) line.fail_expecting("a comment or nothing after the name");
  return rest.substr(1, close - 1);
}

}  // namespace

std::string printable(std::string_view bytes) {
  std::string result;
  result.reserve(bytes.size());
  while (!bytes.empty()) {
    const std::size_t length = character_length(bytes);
    if (length == 0)
      result += text("\\x{:02x}", static_cast<unsigned char>(bytes[0]));
    else
      result += bytes.substr(0, length);
    bytes.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

Names::Names(std::string_view source, std::string_view contents) {
  Scanner line(source, contents);
  if (!line.next_line()) line.fail("the file is empty");
  std::optional<Scanner> first_stray;
  do {
    if (line.done()) continue;
    if (names_.empty() && !at_guid(line)) {
      // A shell prompt, probably; but it could be a mistyped entry.
      if (!first_stray) first_stray = line;
      continue;
    }
    const Guid guid = read_guid(line);
    const auto [entry, fresh] = names_.emplace(guid, Entry{std::string(read_name(line)), line.line()});
    if (!fresh)
      warnings_.push_back(text("{}:{}: {:#018x} already has a name on line {}, which is kept", source,
                               line.line(), guid, entry->second.line));
  } while (line.next_line());

  if (!first_stray) return;
  if (names_.empty()) first_stray->fail_expecting("a GUID");
  warnings_.push_back(text("{}:{}: text before the first GUID is ignored", source, first_stray->line()));
}

std::string Names::of(const Node& node) const {
  const auto found = names_.find(node.guid);
  return printable(found != names_.end() ? found->second.name : node.description);
}

}  // namespace weft::fabric
