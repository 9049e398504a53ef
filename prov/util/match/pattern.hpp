#pragma once

#include <cstddef>
#include <cstdint>

#include "base/key_index.hpp"

namespace weft::match {

inline constexpr std::uint64_t kAnySource = 0;
/// Up to this many entries, scanning beats hashing.
inline constexpr std::size_t kScanDepth = 8;
/// A look-up costs one probe for each shape, so further shapes are scanned instead. An MPI uses 3 to 5.
inline constexpr std::size_t kMostShapes = 16;

/// Which bits of a message's tag and source a receive looks at.
struct Shape {
  std::uint64_t tag_bits;
  std::uint64_t source_bits;

  [[nodiscard]] Key key_of(Key message) const noexcept {
    return {message.tag & tag_bits, message.source & source_bits};
  }
  friend bool operator==(const Shape&, const Shape&) = default;
};

/// The messages that a receive takes.
struct Pattern {
  std::uint64_t tag;
  std::uint64_t ignore;
  std::uint64_t source;

  [[nodiscard]] bool takes(Key message) const noexcept {
    return ((message.tag ^ tag) & ~ignore) == 0 && (source == message.source || source == kAnySource);
  }
  [[nodiscard]] Shape shape() const noexcept {
    return {~ignore, source == kAnySource ? 0 : ~std::uint64_t{0}};
  }
  [[nodiscard]] Key key() const noexcept { return {tag & ~ignore, source}; }
};

}  // namespace weft::match
