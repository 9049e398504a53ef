// Messages as they come in.
#pragma once

#include "base/copy.hpp"
#include "proto/receive.hpp"

namespace weft {

/// Puts a whole message into a receive that needs no more than a copy and a completion. Otherwise does
/// nothing. With `kQuick` the caller has made sure that the receive is not filed and that nothing is counted,
/// locked or to be woken. The message is then charged here, and `copy` comes last.
template <bool kQuick, bool kMulti, typename Copy>
[[gnu::always_inline]] inline bool fill_plainly(Engine& engine, Connection& connection, Receive& receive,
                                                const Envelope& envelope, Copy copy) noexcept {
  if (kMulti ? used_up(receive, envelope.size) : !receive.buffer.begins_with_run(envelope.size)) return false;
  fi_addr_t source = FI_ADDR_NOTAVAIL;
  if (engine.options.reports_sources) {
    source = connection.peer.index;
    if (source == FI_ADDR_NOTAVAIL) return false;
  }

  std::byte* const start = kMulti ? carve(receive, envelope.size) : receive.buffer.start();
  const Completion completion{{receive.context, FI_RECV | envelope.flags, envelope.size,
                               kMulti ? start : nullptr, envelope.data, envelope.tag},
                              source};
  if constexpr (kQuick) {
    --connection.account.granted.messages;
    connection.account.granted.bytes -= byte_cost(envelope.size);
    ++connection.lane.statistics.received_messages;
    engine.receives.queue()->append(completion);
    if (!kMulti) match::PostedQueue::erase_unfiled(receive);
  } else {
    copy(start);
    engine.receives.succeed(receive.flags, completion, engine.counters.receive);
    if (!kMulti) engine.mailbox(envelope.flags).posted.erase(receive);
  }
  if (!kMulti) free_receive(engine, receive);
  if (kQuick) copy(start);
  return true;
}

template <bool kQuick, typename Copy>
[[gnu::always_inline]] inline bool fill_plainly(Engine& engine, Connection& connection, Receive& receive,
                                                const Envelope& envelope, Copy copy) noexcept {
  if (is_multi(receive)) return fill_plainly<kQuick, true>(engine, connection, receive, envelope, copy);
  return fill_plainly<kQuick, false>(engine, connection, receive, envelope, copy);
}

/// Takes a frame if it is a whole message for the oldest posted receive, and nothing else is to be done.
/// Otherwise does nothing. `kKind` is FI_TAGGED or FI_MSG. Without `kCalls` it has no registers to save, but
/// takes only a short message, and none while the queue is deep.
template <std::uint64_t kKind, bool kCalls = false>
[[gnu::always_inline]] inline bool take_at_once(Connection& connection, Bytes frame) noexcept {
  constexpr std::size_t kShort = 64;
  static_assert(byte_cost(kShort) == 0);
  const std::size_t size = frame.size() - sizeof(wire::Message);
  if (size > (kCalls ? limits::kMessageSize : kShort)) return false;
  const auto lead = wire::field<wire::Lead>(frame, offsetof(wire::Message, lead));
  const Account& account = connection.account;
  if (!lead.is_plain_message(kKind) || !connection.takes_at_once ||
      account.granted.messages <= account.low.messages ||
      (byte_cost(size) != 0 && account.granted.bytes - byte_cost(size) < account.low.bytes)) {
    return false;
  }

  Engine& engine = connection.engine;
  const auto tag = wire::field<std::uint64_t>(frame, offsetof(wire::Message, tag));
  auto* const receive =
      static_cast<Receive*>(engine.mailbox(kKind).posted.find_at_front<kCalls>({tag, connection.peer_id}));
  if (receive == nullptr || (receive->flags & FI_COMPLETION) == 0 ||
      !engine.receives.queue()->takes_quickly() || !engine.blocks.keeps(sizeof(Receive))) {
    return false;
  }
  const Envelope envelope{tag, wire::field<std::uint64_t>(frame, offsetof(wire::Message, data)), size,
                          lead.flags(wire::kMessageFlags)};
  const auto copy = [&](std::byte * to) __attribute__((always_inline)) {
    const std::byte* const payload = frame.data() + sizeof(wire::Message);
    kCalls ? copy_message(to, payload, size) : copy_short(to, payload, size);
  };
  if constexpr (kKind == FI_TAGGED)
    return fill_plainly<true, false>(engine, connection, *receive, envelope, copy);
  return fill_plainly<true>(engine, connection, *receive, envelope, copy);
}

void on_message(Connection& connection, const wire::Frame<wire::Message>& frame);

void on_message_start(Connection& connection, const wire::Frame<wire::MessageStart>& frame);
void on_message_more(Connection& connection, Bytes body);
/// All that is missing of the partial message.
void on_lent_rest(Connection& connection, Loan& loan);
void on_announce(Connection& connection, const wire::Announce& announce);
void on_withdraw(Connection& connection, wire::Plain head);

}  // namespace weft
