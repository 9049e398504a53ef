#include "proto/lane.hpp"

#include "proto/arrival.hpp"
#include "proto/inflow.hpp"
#include "proto/lifecycle.hpp"
#include "proto/move.hpp"
#include "proto/remote_operation.hpp"
#include "proto/send.hpp"
#include "proto/target.hpp"

namespace weft {
namespace {

Connection* connection_of(const Channel& channel) { return static_cast<Connection*>(channel.owner); }

void on_chunk(Connection& connection, const wire::Frame<wire::Chunk>& frame) {
  Task* const task = connection.engine.tasks.find(frame.head.lead.task());
  if (task == nullptr) return;
  if (task->role == Task::Role::inflow)
    return connection.own<Inflow>(*task).on_chunk(frame.head.offset, frame.body);
  connection.own<RemoteOperation>(*task).on_chunk(frame.head.offset, frame.body);
}

/// A message that no receive has matched is declined, and so is one that was cancelled here.
void take_loan(Connection& connection, Bytes head, Loan& loan) {
  const wire::Lead lead = wire::Frame<wire::Plain>(head).head.lead;
  ++connection.engine.other_frames;
  if (lead.kind() == wire::Kind::message_more) return on_lent_rest(connection, loan);
  wire::require(lead.kind() == wire::Kind::chunk, "it lends a frame that is no part of a message");
  if (Inflow* const inflow = connection.task<Inflow>(lead.task()))
    inflow->on_lent_chunk(wire::Frame<wire::Chunk>(head).head.offset, loan);
}

void on_credit(Connection& connection, const wire::Credit& grant) {
  constexpr std::int64_t kImplausible = std::int64_t{1} << 32;
  wire::require((grant.messages | grant.bytes) < kImplausible &&
                    std::max(connection.credit.messages, connection.credit.bytes) < kImplausible,
                "it grants too much credit");
  connection.credit.messages += static_cast<std::int64_t>(grant.messages);
  connection.credited = true;
  connection.credit.bytes += static_cast<std::int64_t>(grant.bytes);
}

void on_more(Connection& connection, const wire::Frame<wire::Plain>& frame) {
  on_message_more(connection, frame.body);
}

void on_revoke_key(Connection& connection, const wire::RevokeKey& revoked) {
  forget_native_key(connection, revoked.key);
}

void on_goodbye(Connection& connection, wire::Plain /*head*/) {
  connection.peer.left = true;
  connection.abandon(FI_ESHUTDOWN, "the peer closed its endpoint");
}

/// A network can lose the news that we gave a connection up, and then the peer takes it for a mere break.
void on_resume(Connection& connection, wire::Plain /*head*/) {
  if (connection.peer.dropped_frames || connection.engine.dropped_frames) {
    connection.abandon(FI_ECONNABORTED, "the peer goes on after messages that may have been dropped here");
  }
}

using Handler = void (*)(Connection&, Bytes);

/// A function for each kind, so that none pays for the registers of another.
template <typename Header, auto kTake>
void handle(Connection& connection, Bytes bytes) {
  const wire::Frame<Header> frame(bytes);
  if constexpr (!std::is_same_v<Header, wire::Message>) ++connection.engine.other_frames;
  if constexpr (std::is_invocable_v<decltype(kTake), Connection&, const Header&>) {
    kTake(connection, frame.head);
  } else {
    kTake(connection, frame);
  }
}

constexpr auto kHandlers = [] {
  using wire::Kind;
  std::array<Handler, wire::Lead::kKinds> handlers{};
  handlers.fill([](Connection&, Bytes) { wire::reject("a frame is of an unknown kind"); });
  const auto at = [&](Kind kind) -> Handler& { return handlers[static_cast<std::size_t>(kind)]; };
  at(Kind::message) = handle<wire::Message, on_message>;
  at(Kind::message_start) = handle<wire::MessageStart, on_message_start>;
  at(Kind::message_more) = handle<wire::Plain, on_more>;
  at(Kind::announce) = handle<wire::Announce, on_announce>;
  at(Kind::pull) = handle<wire::Pull, on_pull>;
  at(Kind::chunk) = handle<wire::Chunk, on_chunk>;
  at(Kind::offer) = handle<wire::Offer, on_offer>;
  at(Kind::withdraw) = handle<wire::Plain, on_withdraw>;
  at(Kind::withdrawn) = handle<wire::Plain, on_withdrawn>;
  at(Kind::write) = handle<wire::Request, on_write>;
  at(Kind::read) = handle<wire::Request, on_read>;
  at(Kind::atomic) = handle<wire::Request, on_atomic>;
  at(Kind::refusal) = handle<wire::Refusal, on_refusal>;
  at(Kind::native_key) = handle<wire::NativeKey, on_native_key>;
  at(Kind::revoke_key) = handle<wire::RevokeKey, on_revoke_key>;
  at(Kind::acknowledge) = handle<wire::Acknowledge, on_acknowledge>;
  at(Kind::credit) = handle<wire::Credit, on_credit>;
  at(Kind::goodbye) = handle<wire::Plain, on_goodbye>;
  at(Kind::resume) = handle<wire::Plain, on_resume>;
  return handlers;
}();

[[gnu::noinline]] void take_frame(Connection& connection, Bytes frame) noexcept {
  try {
    const wire::Lead lead = wire::Frame<wire::Plain>(frame).head.lead;
    if (!connection.takes_frames) [[unlikely]] {
      if (lead.kind() == wire::Kind::goodbye) on_goodbye(connection, {lead});
      return;
    }
    kHandlers[static_cast<std::size_t>(lead.kind())](connection, frame);
    if (lead.has(wire::kWantsAck)) {
      ++connection.acks_owed;
      connection.schedule();
    }
  } catch (const std::exception&) {
    connection.abandon_for_exception();
  }
}

[[gnu::noinline]] void take_any_tagged(Connection& connection, Bytes frame) noexcept {
  if (!take_at_once<FI_TAGGED, true>(connection, frame)) take_frame(connection, frame);
}

[[gnu::noinline]] void take_other_than_short_tagged(Connection& connection, Bytes frame) noexcept {
  if (!connection.takes_at_once) return take_frame(connection, frame);
  if (take_at_once<FI_MSG>(connection, frame)) return;
  if (frame.size() >= sizeof(wire::Message) && wire::field<wire::Lead>(frame, 0).is_plain_message(FI_TAGGED))
    return take_any_tagged(connection, frame);
  take_frame(connection, frame);
}

}  // namespace

void Lane::on_frame(Channel& channel, Bytes frame) noexcept {
  Connection& connection = *connection_of(channel);
  if (!take_at_once<FI_TAGGED>(connection, frame)) take_other_than_short_tagged(connection, frame);
}

void Lane::on_loan(Channel& channel, Bytes head, Loan& body) noexcept {
  Connection& connection = *connection_of(channel);
  try {
    if (connection.takes_frames) take_loan(connection, head, body);
  } catch (const std::exception&) {
    connection.abandon_for_exception();
  }
}

void Lane::on_accepted(Channel& channel, const Address& peer) noexcept {
  accept_connection(*this, channel, peer);
}

void Lane::on_ready(Channel& channel) noexcept { connection_ready(*connection_of(channel)); }

void Lane::on_transfer(Channel& channel, Transfer& transfer, int error) noexcept {
  ++engine.other_frames;
  try {
    finish_move(transfer, error);
  } catch (const std::exception&) {
    connection_of(channel)->abandon_for_exception();
  }
}

void Lane::on_closed(Channel& channel, const Closure& closure) noexcept {
  if (Connection* const connection = connection_of(channel)) connection_closed(*connection, closure);
}

}  // namespace weft
