#include "fabric/scanner.hpp"

#include <algorithm>
#include <charconv>

#include "base/text.hpp"
#include "fabric/names.hpp"

namespace weft::fabric {
namespace {

constexpr bool is_blank(char letter) { return letter == ' ' || letter == '\t' || letter == '\r'; }

// What copying from a web page leaves in place of a space.
constexpr std::string_view kNoBreakSpace = "\xc2\xa0";

}  // namespace

std::string_view trimmed(std::string_view words) noexcept {
  while (!words.empty() && (is_blank(words.front()) || words.starts_with(kNoBreakSpace)))
    words.remove_prefix(is_blank(words.front()) ? 1 : kNoBreakSpace.size());
  while (!words.empty() && is_blank(words.back())) words.remove_suffix(1);
  return words;
}

bool Scanner::next_line() noexcept {
  rest_ = {};
  while (rest_.empty() && !unread_.empty()) {
    const std::size_t end = unread_.find('\n');
    unterminated_ = end == std::string_view::npos;
    rest_ = trimmed(unread_.substr(0, end));
    unread_.remove_prefix(unterminated_ ? unread_.size() : end + 1);
    ++line_;
  }
  return !rest_.empty();
}

void Scanner::expect(std::string_view literal) {
  if (!take(literal)) fail_expecting(text("'{}'", literal));
}

std::string_view Scanner::word() noexcept {
  std::size_t length = 0;
  while (length < rest_.size() && !is_blank(rest_[length]) && rest_[length] != kNoBreakSpace[0]) ++length;
  const std::string_view result = rest_.substr(0, length);
  skip(length);
  return result;
}

std::uint64_t Scanner::number(std::string_view what, int base, std::uint64_t limit) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value, base);
  const auto length = static_cast<std::size_t>(end - rest_.data());
  if (length == 0) fail_expecting(what);
  if (error != std::errc() || value > limit)
    fail(text("{:.40} is too large for {}", rest_.substr(0, length), what));
  skip(length);
  return value;
}

Node& Scanner::add_node(std::vector<Node>& nodes, Kind kind) const {
  if (nodes.size() == kMaxNodes) fail(text("more than {} nodes, which is the limit", kMaxNodes));
  return nodes.emplace_back(Node{.kind = kind, .line = line_});
}

Port& Scanner::add_port(std::vector<Node>& nodes, std::uint8_t number) const {
  if (nodes.empty()) fail("a port comes before any node: is the start of the file missing?");
  Node& node = nodes.back();
  if (node.ports.size() > node.port_count)
    fail(text("node {:#018x} lists more than its {} ports", node.guid, node.port_count));
  return node.ports.emplace_back(Port{.number = number, .line = line_});
}

void Scanner::fail(std::string_view cause) const { malformed(source_, std::max(line_, 1U), cause); }

void Scanner::fail_expecting(std::string_view what) const {
  constexpr std::size_t kQuoted = 40;
  if (!rest_.empty()) fail(text("expected {}, found '{}'", what, printable(rest_.substr(0, kQuoted))));
  fail(text("expected {}, but the {}", what, unterminated_ ? "file ends: is it cut off?" : "line ends"));
}

}  // namespace weft::fabric
