// RMA and atomics that are one frame. The frame goes first, and the task is made while it travels.
#pragma once

#include "proto/remote_operation.hpp"

namespace weft {

class ShortRequest final : public RemoteOperation {
 public:
  ShortRequest(Connection& owner, const Order& given, void* result, std::size_t size) noexcept
      : RemoteOperation(owner, given, size, result != nullptr ? &result_ : nullptr), result_(result, size) {}

  /// Its Request has been sent under TaskTable::next_id().
  void note_sent() noexcept;

 private:
  bool advance() override { return true; }
  [[nodiscard]] bool done() const noexcept override { return nothing_missing(); }
  [[nodiscard]] bool exposes_memory() const noexcept override { return false; }

  Pieces result_;
};

/// Starts an operation on one remote piece, if nothing is in the way. Otherwise does nothing.
/// `result` is null unless it reads or fetches.
[[gnu::always_inline]] inline bool request_at_once(Engine& engine, const Order& order, wire::Kind kind,
                                                   std::uint64_t flags, const fi_rma_iov& remote, Bytes body,
                                                   void* result) {
  Connection* const connection = clear_connection(engine, order.destination);
  if (connection == nullptr || (order.flags & FI_FENCE) != 0 || remote.len == 0 ||
      body.size() > kLeastMaxBody || engine.tasks.next_id() == 0 ||
      (kind != wire::Kind::atomic && connection->lane.traits.level == Level::one_sided)) {
    return false;
  }
  TaskRoom<ShortRequest> room(engine);
  flags |= RemoteOperation::last_flags(order.flags, result != nullptr);
  const wire::Request request{
      {kind, flags, engine.tasks.next_id()}, remote.key, remote.addr, remote.len, 0, order.data};
  if (!connection->channel->send(wire::words(request), body, Urgency::ordinary)) return false;
  room.start(*connection, order, result, remote.len).note_sent();
  return true;
}

}  // namespace weft
