// What RMA and atomic calls have in common.
#pragma once

#include "api/ep.hpp"
#include "proto/remote_operation.hpp"

namespace weft::api {

/// The first `size` bytes of the caller's remote pieces. `bytes_of` gives a piece's size.
template <typename Piece, typename BytesOf>
RemotePieces checked_remote(const Piece* pieces, std::size_t count, std::size_t size, BytesOf bytes_of) {
  RemotePieces remote;
  std::size_t left = size;
  for (const Piece& piece : checked_array(pieces, count)) {
    const std::size_t length = std::min(left, bytes_of(piece));
    if (length != 0) remote.push_back({piece.addr, length, piece.key});
    left -= length;
  }
  if (left != 0)
    refuse(FI_EINVAL, "the operation has {} bytes, but its remote pieces only {}", size, size - left);
  if (remote.empty()) remote.push_back(count != 0 ? fi_rma_iov{pieces->addr, 0, pieces->key} : fi_rma_iov{});
  return remote;
}

/// The flags for an Order, but for those that name the kind of operation.
inline std::uint64_t remote_flags(const Engine& engine, std::uint64_t flags, bool inject_call) {
  return inject_call ? flags | kInjectCall : engine.transmits.effective(checked_transmit_flags(flags));
}

}  // namespace weft::api
