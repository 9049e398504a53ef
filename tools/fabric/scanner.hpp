// Walks through a text file by line and by word. Blanks of any length, and the case of keywords and
// hexadecimal digits, never matter.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "fabric/model.hpp"

namespace weft::fabric {

std::string_view trimmed(std::string_view words) noexcept;

class Scanner {
 public:
  Scanner(std::string_view source, std::string_view contents) : source_(source), unread_(contents) {}

  /// Moves to the next line that is not blank. False at the end of the file.
  bool next_line() noexcept;
  [[nodiscard]] std::uint32_t line() const noexcept { return line_; }
  /// Whether the file stops in this line, without a line end.
  [[nodiscard]] bool unterminated() const noexcept { return unterminated_; }

  /// What is left of the line.
  [[nodiscard]] std::string_view rest() const noexcept { return rest_; }
  void skip(std::size_t count) noexcept { rest_ = trimmed(rest_.substr(count)); }
  /// Whether only a comment, or nothing, is left.
  [[nodiscard]] bool done() const noexcept { return rest_.empty() || rest_.front() == '#'; }
  [[nodiscard]] bool at_digit() const noexcept {
    return !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9';
  }

  /// Consumes `literal` if it comes next.
  bool take(std::string_view literal) noexcept {
    if (rest_.size() < literal.size()) return false;
    for (std::size_t index = 0; index < literal.size(); ++index)
      if (lower(rest_[index]) != lower(literal[index])) return false;
    skip(literal.size());
    return true;
  }
  void expect(std::string_view literal);
  /// Up to the next blank.
  std::string_view word() noexcept;

  /// `what` names the value in an error.
  template <typename T>
  T decimal(std::string_view what, T limit = std::numeric_limits<T>::max()) {
    return static_cast<T>(number(what, 10, limit));
  }
  /// With or without "0x".
  template <typename T>
  T hexadecimal(std::string_view what) {
    take("0x");
    return static_cast<T>(number(what, 16, std::numeric_limits<T>::max()));
  }

  /// Starts the record of a node on this line. Refuses more than kMaxNodes.
  Node& add_node(std::vector<Node>& nodes, Kind kind) const;
  /// Starts the record of a port of the latest node on this line.
  Port& add_port(std::vector<Node>& nodes, std::uint8_t number) const;

  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  static constexpr char lower(char letter) noexcept {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  std::uint64_t number(std::string_view what, int base, std::uint64_t limit);

  std::string_view source_;
  std::string_view unread_;
  std::string_view rest_;
  std::uint32_t line_ = 0;
  bool unterminated_ = false;
};

}  // namespace weft::fabric
