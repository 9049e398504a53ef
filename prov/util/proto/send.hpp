// The sender's side of a message.
#pragma once

#include "proto/engine.hpp"

namespace weft {

/// Sends a message as one frame, if it fits one and there is credit and room. The connection must be clear.
[[gnu::always_inline]] inline bool send_whole(Connection& connection, Bytes payload, std::uint64_t tag,
                                              std::uint64_t data, std::uint64_t wire_flags) noexcept {
  if (connection.credit.messages == 0) return false;
  const std::int64_t cost = byte_cost(payload.size());
  if (cost != 0 && (payload.size() > connection.lane.traits.eager_limit || cost > connection.credit.bytes ||
                    payload.size() > fragment_size(connection, 0))) {
    return false;
  }
  const wire::Message head{{wire::Kind::message, wire_flags}, tag, data};
  if (!connection.channel->send(wire::words(head), payload, Urgency::ordinary)) return false;

  --connection.credit.messages;
  connection.credit.bytes -= cost;
  ++connection.lane.statistics.eager_messages;
  connection.lane.statistics.eager_bytes += payload.size();
  return true;
}

inline constexpr std::uint64_t kAcknowledged = FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE;

/// Sends a message that fits one frame and completes it, if nothing is in the way. Otherwise does nothing.
/// It takes no Order, so that its arguments can stay in registers.
[[gnu::always_inline]] inline bool send_at_once(Engine& engine, fi_addr_t destination, Bytes payload,
                                                std::uint64_t tag, std::uint64_t data, void* context,
                                                std::uint64_t flags) noexcept {
  const Peer* const peer = engine.peers.cached(destination);
  if (peer == nullptr || peer->clear == nullptr ||
      (flags & (kAcknowledged | FI_MATCH_COMPLETE | FI_FENCE)) != 0)
    return false;
  if ((flags & FI_COMPLETION) != 0 && engine.transmits.crowded()) return false;
  if (!send_whole(*peer->clear, payload, tag, data, flags & wire::kMessageFlags)) return false;

  const fi_cq_tagged_entry entry{.op_context = context, .flags = FI_SEND | (flags & (FI_MSG | FI_TAGGED))};
  engine.transmits.succeed(flags, {entry, FI_ADDR_NOTAVAIL}, engine.counters.send);
  return true;
}

/// A send that send_at_once() has not taken. Returns what the call does.
ssize_t send_later(Engine& engine, const Order& order, Bytes payload, std::uint64_t tag);
/// Any send. Returns what the call does.
ssize_t send_message(Engine& engine, const Order& order, const Pieces& payload, std::uint64_t tag);

void on_pull(Connection& connection, const wire::Pull& pull);
void on_withdrawn(Connection& connection, wire::Plain head);

}  // namespace weft
