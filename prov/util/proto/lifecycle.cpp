#include "proto/lifecycle.hpp"

#include "base/text.hpp"
#include "proto/receive.hpp"

namespace weft {
namespace {

/// Holds a reference to its peer, and gives it back unless it gets a channel.
struct ReleaseUnused {
  void operator()(Connection* connection) const noexcept {
    connection->state = Connection::State::closed;
    release_connection(*connection);
  }
};
using NewConnection = std::unique_ptr<Connection, ReleaseUnused>;

NewConnection new_connection(Lane& lane, const Address& address) {
  Peer& peer = lane.engine.peers.acquire(address);
  try {
    return NewConnection(new Connection(lane, peer));
  } catch (...) {
    lane.engine.peers.release(peer);
    throw;
  }
}

void make_outgoing(Connection& connection) noexcept {
  connection.peer.outgoing = &connection;
  if (connection.peer.resumes) connection.reply(wire::Plain{wire::Kind::resume});
}

Connection& attach(NewConnection fresh, Channel& channel) noexcept {
  Connection& connection = *fresh.release();
  connection.channel = &channel;
  channel.owner = &connection;
  connection.engine.connections.push_back(connection);
  ++connection.engine.open_connections;
  ++connection.peer.open_connections;
  if (connection.peer.outgoing == nullptr) make_outgoing(connection);
  return connection;
}

Connection& connect(Lane& lane, const Peer& peer) {
  NewConnection fresh = new_connection(lane, peer.address);
  Channel& channel = lane.link->connect(peer.address);
  lane.engine.start_polling(*lane.link);
  lane.engine.stir();
  return attach(std::move(fresh), channel);
}

/// Adds to `reasons` if this lane does not reach the peer.
Connection* try_lane(Lane& lane, std::uint8_t peers_code, const Peer& peer, std::string& reasons) {
  std::string reason = lane.why_none;
  if (lane.link && lane.code != peers_code) {
    reason = text("the peer does not use the {} link", lane.name);
  } else if (lane.link) {
    try {
      return &connect(lane, peer);
    } catch (const Error& error) {
      reason = text("{}: {}", lane.name, error.what());
    }
  }
  if (!reason.empty()) reasons += (reasons.empty() ? "" : "; ") + reason;
  return nullptr;
}

void start_mourning(Engine& engine, Peer& peer) noexcept {
  if (std::exchange(peer.mourned, true)) return;
  ++peer.references;
  engine.has_mourned_peers = true;
  engine.needs_tending = true;
  engine.stir();
}

Connection* connect_by_any_link(Engine& engine, Peer& peer) {
  if (peer.address.id == engine.id) return &connect(engine.self, peer);
  std::string reasons;
  Connection* connection = try_lane(engine.local, peer.address.local_code, peer, reasons);
  if (connection == nullptr) connection = try_lane(engine.network, peer.address.network_code, peer, reasons);
  if (connection != nullptr) return connection;

  const std::string cause = text("no link reaches peer {:016x}: {}", peer.address.id, reasons);
  if (cause != peer.failure.cause()) log_line(LogLevel::warn, cause);
  peer.failure.set(FI_EHOSTUNREACH, cause);
  start_mourning(engine, peer);
  return nullptr;
}

void record_failure(Connection& connection, const Closure& closure) noexcept {
  Peer& peer = connection.peer;
  if (connection.failure.error == 0) {
    connection.failure.set(closure.error != 0 ? closure.error : FI_ECONNRESET, closure.cause);
  }
  if (!peer.left && !connection.engine.closing) {
    warn("lost peer {:016x} on the {} link: {}", connection.peer_id, connection.lane.name,
         connection.failure.cause());
  }
  if (!peer.refuses_sends) peer.failure.set(connection.failure.error, connection.failure.cause());

  // Before a connection is ready, only an inject counts as sent: all else waits, and now fails.
  const bool promised = connection.was_ready
                            ? connection.credited || connection.credit.messages != kFirstCredit.messages
                            : connection.injected_early;
  if (peer.left || (promised && !closure.can_reconnect)) peer.refuses_sends = true;
  if (promised && closure.can_reconnect) peer.resumes = true;
  if (peer.open_connections == 0) peer.dead = connection.was_ready && !closure.can_reconnect && !peer.left;
}

}  // namespace

Connection* outgoing_connection(Engine& engine, Peer& peer) {
  if (peer.refuses_sends) return nullptr;
  return peer.outgoing != nullptr ? peer.outgoing : connect_by_any_link(engine, peer);
}

void accept_connection(Lane& lane, Channel& channel, const Address& address) noexcept {
  try {
    Connection& connection = attach(new_connection(lane, address), channel);
    connection_ready(connection);
    if (lane.engine.closing) connection.reply(wire::Plain{wire::Kind::goodbye});
  } catch (const std::bad_alloc&) {
    warn("turned peer {:016x} away: out of memory", address.id);
    lane.engine.dropped_frames = true;
    channel.owner = nullptr;
    channel.close();
  }
}

void connection_ready(Connection& connection) noexcept {
  if (connection.state != Connection::State::opening) return;
  connection.state = Connection::State::ready;
  connection.was_ready = true;
  const Engine& engine = connection.engine;
  connection.takes_frames = !engine.closing;
  connection.takes_at_once = !engine.closing && engine.counters.receive == nullptr &&
                             engine.receives.queue() != nullptr && !engine.receives.queue()->shared();
  connection.peer.dead = false;
  connection.update_clear();
  if (connection.engine.closing) return;
  for (auto next = connection.tasks.begin(); next != connection.tasks.end();) (next++)->on_ready();
}

void connection_closed(Connection& connection, const Closure& closure) noexcept {
  Engine& engine = connection.engine;
  Peer& peer = connection.peer;
  connection.state = Connection::State::closing;
  connection.channel = nullptr;
  connection.Hook<Open>::unlink();
  --engine.open_connections;
  --peer.open_connections;
  record_failure(connection, closure);

  if (peer.outgoing == &connection) {
    peer.clear = peer.outgoing = nullptr;
    for (auto other = engine.connections.begin(); peer.open_connections != 0 && peer.outgoing == nullptr;
         ++other) {
      if (&other->peer == &peer) make_outgoing(*other);
    }
  }
  if (peer.outgoing != nullptr) peer.outgoing->update_clear();

  break_partial_message(connection);
  while (!connection.tasks.empty()) {
    Task& task = connection.tasks.front();
    engine.closing ? task.retire() : task.fail(connection.failure);
  }
  if (peer.open_connections == 0 && !peer.left) start_mourning(engine, peer);
  connection.key_exchange.reset();
  connection.Hook<Busy>::unlink();
  connection.state = Connection::State::closed;
  release_connection(connection);
}

void release_connection(Connection& connection) noexcept {
  if (connection.state != Connection::State::closed || connection.account.stored.messages != 0) return;
  connection.engine.peers.release(connection.peer);
  delete &connection;
}

void await_peer(Engine& engine, Peer& peer) noexcept {
  if (peer.left || peer.address.id == engine.id) return;
  if (peer.dead) return start_mourning(engine, peer);
  peer.awaited = true;
  engine.has_awaited_peers = true;
  engine.request_tick();
}

void contact_awaited_peers(Engine& engine) noexcept {
  if (!std::exchange(engine.has_awaited_peers, false)) return;
  engine.peers.for_each([&](Peer& peer) {
    if (!std::exchange(peer.awaited, false) || peer.open_connections != 0 || peer.left) return;
    try {
      if (peer.dead) return start_mourning(engine, peer);
      connect_by_any_link(engine, peer);
    } catch (const std::exception&) {
      await_peer(engine, peer);
    }
  });
}

void mourn_peers(Engine& engine) noexcept {
  if (!std::exchange(engine.has_mourned_peers, false)) return;
  try {
    fail_receives_from_mourned_peers(engine);
  } catch (const std::bad_alloc&) {
    engine.has_mourned_peers = true;
    return engine.request_tick();
  }
  engine.peers.for_each([&](Peer& peer) {
    if (std::exchange(peer.mourned, false)) engine.peers.release(peer);
  });
}

void forgive_peer(Engine& engine, EndpointId id) noexcept {
  Peer* const peer = engine.peers.find(id);
  if (peer == nullptr) return;
  peer->refuses_sends = peer->resumes = peer->dead = peer->left = false;
  if (peer->outgoing != nullptr) peer->outgoing->update_clear();
  if (std::exchange(peer->dropped_frames, false)) engine.peers.release(*peer);
}

void say_goodbye(Engine& engine) noexcept {
  engine.closing = true;
  for (Connection& connection : engine.connections) {
    connection.takes_frames = connection.takes_at_once = false;
    connection.requests.clear();
    connection.streams.clear();
    connection.flush();
    // A set-up that carries nothing is not worth waiting for.
    if (connection.was_ready || connection.injected_early) {
      connection.reply(wire::Plain{wire::Kind::goodbye});
    } else {
      connection.abandon(FI_ESHUTDOWN, "the endpoint is closing");
    }
  }
}

bool owes_nothing(Engine& engine) noexcept {
  for (const Connection& connection : engine.busy) {
    const bool owed = !connection.replies.empty() || connection.acks_sent != connection.acks_owed;
    if (owed && connection.state < Connection::State::closing) return false;
  }
  for (Link* link : engine.polled) {
    if (link != nullptr && !link->drained()) return false;
  }
  return true;
}

void drop_connections(Engine& engine) noexcept {
  engine.connections.clear_and_dispose([](Connection* connection) {
    while (!connection->tasks.empty()) connection->tasks.front().retire();
    delete connection;
  });
}

}  // namespace weft
