#include "proto/arrival.hpp"

#include "proto/inflow.hpp"

namespace weft {
namespace {

/// Charges one message to the peer's account.
void admit_message(Connection& connection, std::int64_t bytes) {
  Account& account = connection.account;
  ++connection.lane.statistics.received_messages;
  --account.granted.messages;
  account.granted.bytes -= bytes;
  if (account.runs_low()) [[unlikely]] {
    wire::require(account.granted.messages >= 0 && account.granted.bytes >= 0, "it sends without credit");
    connection.schedule();
  }
}

Envelope envelope_of(const wire::MessageStart& start) {
  wire::require(start.size <= limits::kMessageSize, "a message is too large");
  return {start.message.tag, start.message.data, start.size, start.message.lead.flags(wire::kMessageFlags)};
}

/// Null if no receive takes the message.
Inflow* match_inflow(Connection& connection, const Envelope& envelope, wire::TaskId sender) {
  Engine& engine = connection.engine;
  Receive* const found = find_receive(engine, envelope, connection.peer_id);
  if (found == nullptr) return nullptr;
  return &Inflow::start(connection, envelope, sender,
                        [&]() -> Receive& { return take_receive(engine, *found, envelope.size); });
}

Stored* find_stored(Connection& connection, wire::TaskId sender) {
  const auto is_it = [&](const match::Unexpected& entry) {
    const auto& stored = static_cast<const Stored&>(entry);
    return stored.connection == &connection && stored.sender == sender && stored.form != Stored::Form::whole;
  };
  Engine& engine = connection.engine;
  for (const Mailbox* mailbox : {&engine.tagged, &engine.untagged}) {
    if (match::Unexpected* const entry = mailbox->unexpected.find_if(is_it))
      return static_cast<Stored*>(entry);
  }
  for (const auto& claim : engine.claimed) {
    if (is_it(*claim.second)) return claim.second;
  }
  return nullptr;
}

}  // namespace

[[gnu::flatten]] void on_message(Connection& connection, const wire::Frame<wire::Message>& frame) {
  Engine& engine = connection.engine;
  const Bytes payload = frame.body;
  const Envelope envelope{frame.head.tag, frame.head.data, payload.size(),
                          frame.head.lead.flags(wire::kMessageFlags)};
  admit_message(connection, byte_cost(payload.size()));
  if (Receive* const found = find_receive(engine, envelope, connection.peer_id)) {
    const auto copy = [&](std::byte* to) { copy_message(to, payload.data(), payload.size()); };
    if (fill_plainly<false>(engine, connection, *found, envelope, copy)) return;
    Receive& receive = take_receive(engine, *found, envelope.size);
    receive.buffer.write(0, payload);
    complete_receive(engine, receive, envelope, connection.peer);
  } else {
    copy_message(store(connection, envelope, Stored::Form::whole, 0).held().data(), payload.data(),
                 payload.size());
  }
}

void on_message_start(Connection& connection, const wire::Frame<wire::MessageStart>& frame) {
  const Envelope envelope = envelope_of(frame.head);
  wire::require(connection.partial_size == 0 && frame.body.size() < envelope.size,
                "a message starts out of turn");
  admit_message(connection, byte_cost(envelope.size));
  const wire::TaskId sender = frame.head.message.lead.task();
  if (Inflow* const inflow = match_inflow(connection, envelope, sender)) {
    inflow->continue_eager({});
  } else {
    connection.partial_stored = &store(connection, envelope, Stored::Form::partial, sender);
  }
  connection.partial_size = static_cast<std::uint32_t>(envelope.size);
  on_message_more(connection, frame.body);
}

void on_message_more(Connection& connection, Bytes body) {
  const std::size_t offset = connection.partial_offset;
  wire::require(connection.partial_size != 0 && body.size() <= connection.partial_size - offset,
                "a message goes on past its end");
  connection.partial_offset += static_cast<std::uint32_t>(body.size());
  const bool last = connection.partial_offset == connection.partial_size;
  if (Stored* const stored = connection.partial_stored) {
    copy_from_afar(stored->held().data() + offset, body.data(), body.size());
    if (last) stored->form = Stored::Form::whole;
  } else if (Inflow* const inflow = connection.task<Inflow>(connection.partial_task)) {
    inflow->on_chunk(offset, body);
  }
  if (!last) return;
  connection.partial_stored = nullptr;
  break_partial_message(connection);
}

void on_lent_rest(Connection& connection, Loan& loan) {
  wire::require(loan.size == connection.partial_size - connection.partial_offset,
                "a loan does not end its message");
  Inflow* const inflow = connection.task<Inflow>(connection.partial_task);
  if (inflow != nullptr && inflow->on_lent_chunk(connection.partial_offset, loan))
    break_partial_message(connection);
}

void on_announce(Connection& connection, const wire::Announce& announce) {
  const Envelope envelope = envelope_of(announce.start);
  wire::require(announce.first.size <= envelope.size, "an offer is larger than its message");
  admit_message(connection, 0);
  // A peer whose messages are all larger than its credit never spends any, so it would never get more.
  if (envelope.size <= connection.lane.traits.eager_limit) connection.grant_credit();
  const wire::TaskId sender = announce.start.message.lead.task();
  if (Inflow* const inflow = match_inflow(connection, envelope, sender)) return inflow->pull(announce.first);
  const Stored::Form form = announce.first.size != 0 ? Stored::Form::offered : Stored::Form::announced;
  Stored& stored = store(connection, envelope, form, sender);
  std::memcpy(stored.held().data(), &announce.first, stored.held_size());
}

void on_withdraw(Connection& connection, wire::Plain head) {
  const wire::Lead lead = head.lead;
  const bool for_good = lead.has(wire::kFinal);
  if (Stored* const stored = find_stored(connection, lead.task())) {
    if (stored->claimed && !for_good) return;
    if (stored == connection.partial_stored) break_partial_message(connection);
    stored->broken = true;
    if (!stored->claimed) discard(*stored);
    if (!for_good) connection.reply(wire::Plain{{wire::Kind::withdrawn, 0, lead.task()}});
  } else if (for_good) {
    for (Task& task : connection.tasks) {
      if (task.role == Task::Role::inflow && static_cast<Inflow&>(task).withdraw_if_from(lead.task())) return;
    }
  }
}

}  // namespace weft
