// The initiator's side of RMA and atomics.
#pragma once

#include <rdma/fi_rma.h>

#include <boost/container/static_vector.hpp>

#include "proto/engine.hpp"

namespace weft {

/// An operation that the target's framework carries out: it goes as Request frames, and ends with an
/// acknowledgement or with the bytes that it asked for.
class RemoteOperation : public Operation {
 public:
  static constexpr Role kRole = Role::remote;

  void on_chunk(std::size_t offset, Bytes bytes);
  void on_refusal(const wire::Refusal& refusal);

  /// What the last Request of an operation with these flags says of it.
  static std::uint64_t last_flags(std::uint64_t order_flags, bool answered_by_bytes) noexcept {
    return wire::kLast | (order_flags & FI_REMOTE_CQ_DATA) | (answered_by_bytes ? 0 : wire::kWantsAck);
  }

 protected:
  /// `result` is where answers go, or null if there are none. It must outlive the operation.
  RemoteOperation(Connection& owner, const Order& given, std::size_t size, const Pieces* result) noexcept
      : Operation(owner, kRole, given), size_(size), result_(size != 0 ? result : nullptr) {}

  [[nodiscard]] bool answered_by_bytes() const noexcept { return result_ != nullptr; }
  /// Call when a Request for the next `size` bytes has been accepted.
  void requested(std::size_t size, bool last) noexcept;
  [[nodiscard]] bool nothing_missing() const noexcept { return missing_ == 0; }

  const std::size_t size_;
  /// How much has been requested.
  std::size_t offset_ = 0;

 private:
  void answered(std::size_t size);

  const Pieces* const result_;
  /// Bytes asked for and not yet answered.
  std::size_t missing_ = 0;
};

/// Where an operation lands. At least one piece; sizes are in bytes and add up to the operation's.
using RemotePieces = boost::container::static_vector<fi_rma_iov, limits::kPieces>;

/// One that may take several frames, or wait for room.
class PiecewiseOperation : public RemoteOperation {
 protected:
  PiecewiseOperation(Connection& owner, const Order& given, const RemotePieces& remote, std::size_t size,
                     const Pieces* result) noexcept
      : RemoteOperation(owner, given, size, result), remote_(remote) {}

  /// The next frame's share of the operation.
  struct Part {
    std::size_t size;
    Bytes body;
    std::uint64_t flags = 0;
  };

  /// As Task::push. `next_part` gives a Part for an offset, what is left of the remote piece, and its key.
  template <typename NextPart>
  bool send_requests(wire::Kind kind, NextPart next_part);
  [[nodiscard]] bool requests_answered() const noexcept {
    return piece_ == remote_.size() && nothing_missing();
  }

  /// Points `buffer` at a copy in `room`, if the caller may reuse its memory when the call returns.
  void copy_if_injected(Pieces& buffer, std::span<std::byte, limits::kInjectSize> room) const noexcept;

  const RemotePieces remote_;

 private:
  std::size_t piece_ = 0;
  std::size_t piece_offset_ = 0;
};

template <typename NextPart>
bool PiecewiseOperation::send_requests(wire::Kind kind, NextPart next_part) {
  while (piece_ != remote_.size()) {
    const fi_rma_iov& piece = remote_[piece_];
    const std::size_t remaining = piece.len - piece_offset_;
    const Part part = next_part(offset_, remaining, piece.key);
    const bool last = part.size == remaining && piece_ + 1 == remote_.size();
    const std::uint64_t flags = part.flags | (last ? last_flags(order.flags, answered_by_bytes()) : 0);
    const wire::Request request{{kind, flags, id()}, piece.key, piece.addr + piece_offset_,
                                remaining,           offset_,   order.data};
    if (!connection.send(request, part.body)) return false;

    requested(part.size, last);
    piece_offset_ = part.size == remaining ? 0 : piece_offset_ + part.size;
    if (part.size == remaining) ++piece_;
    if ((flags & wire::kWantsKey) != 0)
      connection.keys().known[request.key] = {.lead = wire::Kind::native_key};
  }
  leave_queue();
  return true;
}

/// FI_READ or FI_WRITE in the order's flags says which. These return what the call does.
ssize_t start_rma(Engine& engine, const Order& order, const Pieces& local, const RemotePieces& remote);

struct AtomicBuffers {
  Pieces operand;
  Pieces compare;
  Pieces result;
};
/// It fetches if the order has FI_READ.
ssize_t start_atomic(Engine& engine, const Order& order, fi_datatype datatype, fi_op op, std::size_t size,
                     const AtomicBuffers& buffers, const RemotePieces& remote);

void on_refusal(Connection& connection, const wire::Refusal& refusal);
void on_native_key(Connection& connection, const wire::NativeKey& key);
void forget_native_key(Connection& connection, std::uint64_t key) noexcept;

}  // namespace weft
