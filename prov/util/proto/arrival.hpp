// Messages as they come in.
#pragma once

#include "base/copy.hpp"
#include "proto/receive.hpp"

namespace weft {

/// Charges one message to the peer's account.
inline void admit_message(Connection& connection, std::int64_t bytes) {
  Account& account = connection.account;
  ++connection.lane.statistics.received_messages;
  --account.granted.messages;
  account.granted.bytes -= bytes;
  if (account.runs_low()) [[unlikely]] {
    wire::require(account.granted.messages >= 0 && account.granted.bytes >= 0, "it sends without credit");
    connection.schedule();
  }
}

/// Any whole message, after admit_message.
void deliver_message(Connection& connection, const Envelope& envelope, Bytes payload);

/// Takes the usual case by the shortest way: a plain receive with room is waiting.
[[gnu::always_inline]] inline void on_message(Connection& connection,
                                              const wire::Frame<wire::Message>& frame) {
  Engine& engine = connection.engine;
  const std::size_t size = frame.body.size();
  const std::uint64_t flags = frame.head.lead.flags(wire::kMessageFlags);
  admit_message(connection, byte_cost(size));

  match::PostedQueue& posted = engine.mailbox(flags).posted;
  auto* const receive = static_cast<Receive*>(posted.find({frame.head.tag, connection.peer_id}));
  const fi_addr_t source = connection.peer.index;
  if (receive == nullptr || (receive->flags & FI_MULTI_RECV) != 0 || !receive->buffer.begins_with_run(size) ||
      (source == FI_ADDR_NOTAVAIL && engine.options.reports_sources)) [[unlikely]] {
    return deliver_message(connection, {frame.head.tag, frame.head.data, size, flags}, frame.body);
  }
  copy_bytes(receive->buffer.start(), frame.body.data(), size);
  posted.erase(*receive);
  const fi_cq_tagged_entry entry{receive->context, FI_RECV | flags, size,
                                 nullptr,          frame.head.data, frame.head.tag};
  engine.receives.succeed(receive->flags, {entry, engine.options.reports_sources ? source : FI_ADDR_NOTAVAIL},
                          engine.counters.receive);
  free_receive(engine, *receive);
}

void on_message_start(Connection& connection, const wire::Frame<wire::MessageStart>& frame);
void on_message_more(Connection& connection, Bytes body);
void on_announce(Connection& connection, const wire::Announce& announce);
void on_withdraw(Connection& connection, wire::Lead lead);

}  // namespace weft
