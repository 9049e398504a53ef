// Checks of the buffers that calls bring.
#pragma once

#include "api/boundary.hpp"
#include "base/pieces.hpp"

namespace weft::api {

inline bool plausible(const void* start, std::size_t size) noexcept {
  return start != nullptr ? size <= limits::kMessageSize : size == 0;
}

inline void require_buffer(const void* start, std::size_t size) {
  if (!plausible(start, size)) [[unlikely]] {
    refuse(start == nullptr ? FI_EINVAL : FI_EMSGSIZE, "a buffer of {} bytes at {} cannot exist", size,
           start);
  }
}

template <typename Piece>
std::span<const Piece> checked_array(const Piece* pieces, std::size_t count) {
  if (count > limits::kPieces)
    refuse(FI_EINVAL, "a vector has {} pieces, and the limit is {}", count, limits::kPieces);
  if (count != 0) required(pieces, "a vector");
  return {pieces, count};
}

template <typename Piece>
bool is_single(const Piece* pieces, std::size_t count) noexcept {
  return count == 1 && pieces != nullptr;
}

inline void append_checked(Pieces& buffer, const void* start, std::size_t size) {
  require_buffer(start, size);
  buffer.append(start, size);
  if (buffer.size() > limits::kMessageSize)
    refuse(FI_EMSGSIZE, "a vector holds more than {} bytes", limits::kMessageSize);
}

inline Pieces checked_pieces(const iovec* pieces, std::size_t count) {
  Pieces buffer;
  for (const iovec& piece : checked_array(pieces, count))
    append_checked(buffer, piece.iov_base, piece.iov_len);
  return buffer;
}

inline void require_injectable(std::uint64_t flags, std::size_t size) {
  if ((flags & FI_INJECT) != 0 && size > limits::kInjectSize) [[unlikely]] {
    refuse(FI_EMSGSIZE, "an inject has {} bytes, and the limit is {}", size, limits::kInjectSize);
  }
}

}  // namespace weft::api
