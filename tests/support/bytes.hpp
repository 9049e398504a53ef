// Payloads and the memory that holds them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace weft::test {

using Buffer = std::vector<std::uint8_t>;
using View = std::span<const std::uint8_t>;
using Room = std::span<std::uint8_t>;

inline constexpr std::size_t KiB = 1024;
inline constexpr std::size_t MiB = KiB * KiB;
inline constexpr std::size_t GiB = KiB * MiB;

/// Bytes that depend on the seed and never repeat, so that a misplaced piece shows.
void fill(Room room, std::uint64_t seed);
Buffer pattern(std::size_t size, std::uint64_t seed);
bool holds_pattern(View bytes, std::uint64_t seed);
bool holds_only(View bytes, std::uint8_t value);

/// Says where two runs of bytes first differ. Empty if they do not.
std::string difference(View actual, View expected);
#define EXPECT_BYTES(actual, expected) EXPECT_EQ(::weft::test::difference(actual, expected), "")
#define ASSERT_BYTES(actual, expected) ASSERT_EQ(::weft::test::difference(actual, expected), "")

std::size_t page_size();

/// A private anonymous mapping, zeroed.
class Pages {
 public:
  explicit Pages(std::size_t size);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  /// Maps fresh pages over the whole range.
  void replace();
  /// Takes PROT_* bits.
  void protect(std::size_t offset, std::size_t size, int protection);

  [[nodiscard]] std::uint8_t* data() const { return room_.data(); }
  [[nodiscard]] std::size_t size() const { return room_.size(); }
  [[nodiscard]] Room room() const { return room_; }

 private:
  Room room_;
};

}  // namespace weft::test
