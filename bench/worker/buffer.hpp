#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace weft::bench {

/// Throws unless the condition holds.
void require(bool condition, const char* complaint);

struct Unmap {
  std::size_t length;
  void operator()(void* address) const;
};
using Mapping = std::unique_ptr<void, Unmap>;

/// Maps a file shared or, for descriptor -1, private zeros.
Mapping map_memory(std::size_t length, int descriptor = -1);

/// Pages of their own for a payload. Patterns have no zero byte, so a byte that did not arrive shows.
class Buffer {
 public:
  explicit Buffer(std::size_t size, std::size_t offset = 0);

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::uint64_t word(std::size_t index) const;
  static std::uint64_t pattern_word(std::uint64_t pattern, std::size_t index);

  void fill(std::uint64_t pattern);
  [[nodiscard]] bool holds(std::uint64_t pattern) const;
  void clear();
  /// Enough to tell whether another message arrives, and leaves the caches as they are.
  void clear_ends();

 private:
  Mapping pages_;
  std::byte* data_;
  std::size_t size_;
};

}  // namespace weft::bench
