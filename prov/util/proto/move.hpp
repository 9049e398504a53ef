// One-sided transfers over a link, with the local registration that they need.
#pragma once

#include "proto/engine.hpp"

namespace weft {

/// The most bytes that one transfer on this connection may move.
inline std::size_t max_move(const Connection& connection) noexcept {
  return connection.lane.traits.max_transfer;
}

/// Queues a read or a write, whose end goes to Task::on_moved of `parent` with `cookie`. The parent must not
/// retire before that, unless its connection has closed. Returns false if the memory cannot be registered,
/// or if it may not `wait` and the link does not take it now.
[[nodiscard]] bool start_move(Task& parent, Transfer::Kind kind, Purpose purpose, std::span<std::byte> local,
                              RemoteSpot remote, std::uint64_t cookie, bool wait = true);

/// Makes the native writes that have completed visible at the peer. A fence waits for it. `parent` may be
/// null.
void start_flush(Connection& connection, Task* parent);

void finish_move(Transfer& transfer, int error);

}  // namespace weft
