// How connections begin and end, and what their end means for a peer.
#pragma once

#include "proto/engine.hpp"

namespace weft {

/// The connection for requests to `peer`, begun if need be. Null if there can be none: Peer::failure says
/// why.
Connection* outgoing_connection(Engine& engine, Peer& peer);

void accept_connection(Lane& lane, Channel& channel, const Address& address) noexcept;
void connection_ready(Connection& connection) noexcept;
void connection_closed(Connection& connection, const Closure& closure) noexcept;
/// Frees a closed connection once no stored message points to it.
void release_connection(Connection& connection) noexcept;

/// Notes that a receive is directed at a peer without a connection. If it still has none at the next tick, we
/// make one, to learn whether the peer lives. Most such peers connect to us before that.
void await_peer(Engine& engine, Peer& peer) noexcept;
void contact_awaited_peers(Engine& engine) noexcept;
/// Fails the receives directed at peers whose last connection has just ended.
void mourn_peers(Engine& engine) noexcept;
/// Lets a failed peer be tried afresh.
void forgive_peer(Engine& engine, EndpointId id) noexcept;

void say_goodbye(Engine& engine) noexcept;
/// Whether peers would still get all that they are owed if the endpoint went now.
[[nodiscard]] bool owes_nothing(Engine& engine) noexcept;
void drop_connections(Engine& engine) noexcept;

}  // namespace weft
