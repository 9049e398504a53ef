#pragma once

#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "base/copy.hpp"
#include "base/limits.hpp"

namespace weft {

/// A caller's buffer of one or more pieces, addressed by offset.
class Pieces {
 public:
  Pieces() noexcept {}  // NOLINT(modernize-use-equals-default): value-initialising would clear the array
  /// At most limits::kPieces.
  explicit Pieces(std::span<const iovec> pieces) noexcept {
    for (const iovec& piece : pieces) append(piece.iov_base, piece.iov_len);
  }
  Pieces(const void* start, std::size_t size) noexcept { append(start, size); }
  Pieces(const Pieces& other) noexcept { *this = other; }
  Pieces& operator=(const Pieces& other) noexcept {
    size_ = other.size_;
    count_ = other.count_;
    if (count_ == 1) [[likely]] {
      pieces_[0] = other.pieces_[0];
    } else {
      std::copy_n(other.pieces_.begin(), count_, pieces_.begin());
    }
    return *this;
  }

  void append(const void* start, std::size_t size) noexcept {
    pieces_[count_++] = {reinterpret_cast<std::uintptr_t>(start), size};
    size_ += size;
  }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] std::byte* start() const noexcept { return count_ == 0 ? nullptr : at(pieces_[0].start); }
  /// Whether the first piece holds the first `size` bytes.
  [[nodiscard]] bool begins_with_run(std::size_t size) const noexcept {
    return count_ != 0 && size <= pieces_[0].size;
  }

  /// The contiguous bytes from `offset` on, at most `most` of them. Empty past the end.
  [[nodiscard]] std::span<std::byte> run(std::size_t offset, std::size_t most) const noexcept {
    for (std::size_t i = 0; i < count_; ++i) {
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
    for_each_run(offset, bytes.size(), [from = bytes.data()](std::span<std::byte> to) mutable {
      copy_bytes(to.data(), from, to.size());
      from += to.size();
    });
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
  std::array<Piece, limits::kPieces> pieces_;
};

}  // namespace weft
