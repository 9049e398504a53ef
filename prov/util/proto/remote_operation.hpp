// The initiator's side of RMA and atomics.
#pragma once

#include <rdma/fi_rma.h>

#include <boost/container/static_vector.hpp>

#include "proto/engine.hpp"

namespace weft {

/// Where an operation lands. At least one piece; sizes are in bytes and add up to the operation's.
using RemotePieces = boost::container::static_vector<fi_rma_iov, limits::kPieces>;

/// An operation that the target's framework carries out: it goes as Request frames, and ends with an
/// acknowledgement or with the bytes that it asked for.
class RemoteOperation : public Operation {
 public:
  static constexpr Role kRole = Role::remote;

  void on_chunk(std::size_t offset, Bytes bytes);
  void on_refusal(const wire::Refusal& refusal);

 protected:
  /// `result` is where answers go, or null if there are none. It must outlive the operation.
  RemoteOperation(Connection& owner, const Order& given, const RemotePieces& remote, std::size_t size,
                  const Pieces* result) noexcept;

  /// The next frame's share of the operation.
  struct Part {
    std::size_t size;
    Bytes body;
    std::uint64_t flags = 0;
  };
  /// `most` is what is left of the remote piece.
  virtual Part next_part(std::size_t offset, std::size_t most, std::uint64_t key) = 0;
  virtual void on_part_sent(const Part& /*part*/, std::uint64_t /*key*/) {}

  /// As Task::push.
  bool send_requests(wire::Kind kind);
  [[nodiscard]] bool requests_answered() const noexcept { return piece_ == remote_.size() && missing_ == 0; }

  /// Points `buffer` at a copy in `room`, if the caller may reuse its memory when the call returns.
  void copy_if_injected(Pieces& buffer, std::span<std::byte, limits::kInjectSize> room) const noexcept;

  const RemotePieces remote_;
  const std::size_t size_;

 private:
  void answered(std::size_t size);

  const Pieces* const result_;
  std::size_t piece_ = 0;
  std::size_t piece_offset_ = 0;
  std::size_t offset_ = 0;
  /// Bytes asked for and not yet answered.
  std::size_t missing_ = 0;
};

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
