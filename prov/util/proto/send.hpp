// The sender's side of a message.
#pragma once

#include "proto/engine.hpp"

namespace weft {

/// Sends a message that fits one frame and completes it, if nothing is in the way. Otherwise does nothing.
/// It takes no Order, so that its arguments can stay in registers.
[[gnu::always_inline]] inline bool send_at_once(Engine& engine, fi_addr_t destination, Bytes payload,
                                                std::uint64_t tag, std::uint64_t data, void* context,
                                                std::uint64_t flags) noexcept {
  constexpr std::uint64_t kMustWait =
      FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE | FI_FENCE;
  const Peer* const peer = engine.peers.cached(destination);
  if (peer == nullptr || peer->clear == nullptr || (flags & kMustWait) != 0) return false;
  Connection& connection = *peer->clear;
  if (connection.credit.messages == 0) return false;
  if ((flags & FI_COMPLETION) != 0 && engine.transmits.crowded()) return false;

  const std::int64_t cost = byte_cost(payload.size());
  if (cost != 0 && (payload.size() > connection.lane.traits.eager_limit || cost > connection.credit.bytes ||
                    payload.size() > fragment_size(connection, 0))) {
    return false;
  }
  const wire::Message head{{wire::Kind::message, flags & wire::kMessageFlags}, tag, data};
  if (!connection.channel->send(wire::words(head), payload, Urgency::ordinary)) return false;

  --connection.credit.messages;
  connection.credit.bytes -= cost;
  ++connection.lane.statistics.eager_messages;
  connection.lane.statistics.eager_bytes += payload.size();
  const fi_cq_tagged_entry entry{.op_context = context, .flags = FI_SEND | (flags & (FI_MSG | FI_TAGGED))};
  engine.transmits.succeed(flags, {entry, FI_ADDR_NOTAVAIL}, engine.counters.send);
  return true;
}

/// Any send. Returns what the call does.
ssize_t send_message(Engine& engine, const Order& order, const Pieces& payload, std::uint64_t tag);

void on_pull(Connection& connection, const wire::Pull& pull);
void on_withdrawn(Connection& connection, wire::Lead lead);

}  // namespace weft
