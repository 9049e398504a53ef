#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "base/copy.hpp"
#include "base/limits.hpp"
#include "base/prefault.hpp"

namespace weft {

/// A caller's buffer of one or more pieces, addressed by offset.
class Pieces {
 public:
  Pieces() noexcept { pieces_[0] = {}; }

  Pieces(const void* start, std::size_t size) noexcept { append(start, size); }
  Pieces(const Pieces& other) noexcept { *this = other; }
  Pieces& operator=(const Pieces& other) noexcept {
    size_ = other.size_;
    count_ = other.count_;
    pieces_[0] = other.pieces_[0];
    for (std::size_t i = 1; i < count_; ++i) pieces_[i] = other.pieces_[i];
    return *this;
  }

  /// At most limits::kPieces times.
  void append(const void* start, std::size_t size) noexcept {
    pieces_[count_++] = {reinterpret_cast<std::uintptr_t>(start), size};
    size_ += size;
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::byte* start() const noexcept { return at(pieces_[0].start); }
  /// Whether the first piece holds the first `size` bytes.
  [[nodiscard]] bool begins_with_run(std::size_t size) const noexcept { return size <= pieces_[0].size; }

  /// The contiguous bytes from `offset` on, at most `most` of them. Empty past the end.
  [[nodiscard]] std::span<std::byte> run(std::size_t offset, std::size_t most) const noexcept {
    if (offset < pieces_[0].size) [[likely]]
      return {at(pieces_[0].start + offset), std::min(most, pieces_[0].size - offset)};
    offset -= pieces_[0].size;
    for (std::size_t i = 1; i < count_; ++i) {
      const Piece& piece = pieces_[i];
      if (offset < piece.size) return {at(piece.start + offset), std::min(most, piece.size - offset)};
      offset -= piece.size;
    }
    return {};
  }

  /// Calls `visit` with each run of the range, as far as the buffer goes.
  template <typename Visit>
  void for_each_run(std::size_t offset, std::size_t size, Visit visit) const {
    while (size != 0) {
      const std::span<std::byte> next = run(offset, size);
      if (next.empty()) return;
      visit(next);
      offset += next.size();
      size -= next.size();
    }
  }

  /// Drops what does not fit.
  void write(std::size_t offset, std::span<const std::byte> bytes) const noexcept {
    if (offset == 0 && begins_with_run(bytes.size())) [[likely]]
      return copy_bytes(start(), bytes.data(), bytes.size());
    for_each_run(offset, bytes.size(), [from = bytes.data()](std::span<std::byte> to) mutable {
      copy_bytes(to.data(), from, to.size());
      from += to.size();
    });
  }

  /// As write(), for one fragment of `total` bytes that a peer sends, which begins `done` bytes into them.
  void write_fragment(std::size_t offset, std::span<const std::byte> bytes, std::size_t done,
                      std::size_t total) const noexcept {
    constexpr std::size_t kLeastPrefault = std::size_t{64} << 10;
    constexpr std::size_t kPrefaultStep = std::size_t{1} << 20;
    const std::span<std::byte> to = run(offset, bytes.size());
    if (to.size() != bytes.size() || bytes.size() < kLongCopy) return write(offset, bytes);
    if (total - done >= kLeastPrefault && done % kPrefaultStep < bytes.size())
      prefault_if_new(run(offset, std::min(total - done, kPrefaultStep + bytes.size())), bytes);
    (total < kBeyondCaches ? copy_from_afar : copy_uncached)(to.data(), bytes.data(), bytes.size());
  }

  void read(std::size_t offset, std::span<std::byte> bytes) const noexcept {
    for_each_run(offset, bytes.size(), [to = bytes.data()](std::span<std::byte> from) mutable {
      copy_bytes(to, from.data(), from.size());
      to += from.size();
    });
  }

 private:
  /// Not a pointer, because a memory region may start at address 0.
  struct Piece {
    std::uintptr_t start;
    std::size_t size;
  };

  static std::byte* at(std::uintptr_t address) noexcept { return reinterpret_cast<std::byte*>(address); }

  std::size_t size_ = 0;
  std::size_t count_ = 0;
  /// Only the first is set while there are none, since clearing them all would slow every receive.
  std::array<Piece, limits::kPieces> pieces_;
};

}  // namespace weft
