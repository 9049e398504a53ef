// The memory of unexpected messages, and its accounting.
#include "proto/lifecycle.hpp"
#include "proto/receive.hpp"

namespace weft {
namespace {

void account(Stored& stored, std::int64_t sign) noexcept {
  const std::int64_t bytes = sign * byte_cost(stored.held_size());
  for (Credit* total : {&stored.connection->account.stored, &stored.connection->engine.stored}) {
    total->messages += sign;
    total->bytes += bytes;
  }
}

}  // namespace

Stored& store(Connection& connection, const Envelope& envelope, Stored::Form form, wire::TaskId sender) {
  Engine& engine = connection.engine;
  Stored& stored =
      *new (engine.blocks.allocate(sizeof(Stored) + Stored::held_size(form, envelope.size))) Stored;
  stored.key = {envelope.tag, connection.peer_id};
  stored.connection = &connection;
  stored.data = envelope.data;
  stored.size = envelope.size;
  stored.sender = sender;
  stored.flags = envelope.flags;
  stored.form = form;
  stored.broken = stored.claimed = false;
  engine.mailbox(envelope.flags).unexpected.push(stored);
  account(stored, 1);
  engine.deepest_unexpected =
      std::max(engine.deepest_unexpected, static_cast<std::size_t>(engine.stored.messages));
  return stored;
}

void discard(Stored& stored) noexcept {
  Connection& connection = *stored.connection;
  Engine& engine = connection.engine;
  if (!stored.claimed) engine.mailbox(stored.flags).unexpected.erase(stored);
  account(stored, -1);
  engine.blocks.release(&stored, sizeof(Stored) + stored.held_size());
  if (connection.state == Connection::State::closed) return release_connection(connection);
  if (connection.account.runs_low() || !engine.busy.empty()) connection.schedule();
}

void break_partial_message(Connection& connection) noexcept {
  if (connection.partial_stored != nullptr) connection.partial_stored->broken = true;
  connection.partial_stored = nullptr;
  connection.partial_task = 0;
  connection.partial_offset = connection.partial_size = 0;
}

}  // namespace weft
