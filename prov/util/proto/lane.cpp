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
  const wire::TaskId id = frame.head.lead.task();
  const Task* const task = connection.engine.tasks.find(id);
  if (task == nullptr) return;
  if (task->role == Task::Role::inflow)
    return connection.task<Inflow>(id)->on_chunk(frame.head.offset, frame.body);
  connection.task<RemoteOperation>(id)->on_chunk(frame.head.offset, frame.body);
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

void on_goodbye(Connection& connection) {
  connection.peer.left = true;
  connection.abandon(FI_ESHUTDOWN, "the peer closed its endpoint");
}

/// A network can lose the news that we gave a connection up, and then the peer takes it for a mere break.
void on_resume(Connection& connection) {
  if (connection.peer.dropped_frames || connection.engine.dropped_frames) {
    connection.abandon(FI_ECONNABORTED, "the peer goes on after messages that may have been dropped here");
  }
}

void dispatch(Connection& connection, wire::Lead lead, Bytes bytes) {
  using wire::Frame;
  using wire::Kind;
  ++connection.engine.other_frames;
  switch (lead.kind()) {
    case Kind::message_start:
      return on_message_start(connection, Frame<wire::MessageStart>(bytes));
    case Kind::message_more:
      return on_message_more(connection, Frame<wire::Plain>(bytes).body);
    case Kind::announce:
      return on_announce(connection, Frame<wire::Announce>(bytes).head);
    case Kind::pull:
      return on_pull(connection, Frame<wire::Pull>(bytes).head);
    case Kind::chunk:
      return on_chunk(connection, Frame<wire::Chunk>(bytes));
    case Kind::offer:
      return on_offer(connection, Frame<wire::Offer>(bytes).head);
    case Kind::withdraw:
      return on_withdraw(connection, lead);
    case Kind::withdrawn:
      return on_withdrawn(connection, lead);
    case Kind::write:
      return on_write(connection, Frame<wire::Request>(bytes));
    case Kind::read:
      return on_read(connection, Frame<wire::Request>(bytes).head);
    case Kind::atomic:
      return on_atomic(connection, Frame<wire::Request>(bytes));
    case Kind::refusal:
      return on_refusal(connection, Frame<wire::Refusal>(bytes).head);
    case Kind::native_key:
      return on_native_key(connection, Frame<wire::NativeKey>(bytes).head);
    case Kind::revoke_key:
      return forget_native_key(connection, Frame<wire::RevokeKey>(bytes).head.key);
    case Kind::acknowledge:
      return on_acknowledge(connection, Frame<wire::Acknowledge>(bytes).head.count);
    case Kind::credit:
      return on_credit(connection, Frame<wire::Credit>(bytes).head);

    case Kind::goodbye:
      return on_goodbye(connection);
    case Kind::resume:
      return on_resume(connection);
    default:
      wire::reject("a frame is of an unknown kind");
  }
}

[[gnu::noinline]] void take_frame(Connection& connection, Bytes frame) noexcept {
  try {
    const wire::Lead lead = wire::Frame<wire::Plain>(frame).head.lead;
    if (!connection.takes_frames) [[unlikely]] {
      if (lead.kind() == wire::Kind::goodbye) on_goodbye(connection);
      return;
    }
    if (lead.kind() == wire::Kind::message) [[likely]] {
      on_message(connection, wire::Frame<wire::Message>(frame));
    } else {
      dispatch(connection, lead, frame);
    }
    if (lead.has(wire::kWantsAck)) {
      ++connection.acks_owed;
      connection.schedule();
    }
  } catch (const std::exception&) {
    connection.abandon_for_exception();
  }
}

[[gnu::noinline]] void take_behind_deep_queue(Connection& connection, Bytes frame) noexcept {
  if (!take_at_once<FI_TAGGED, true>(connection, frame)) take_frame(connection, frame);
}

[[gnu::noinline]] void take_other_than_tagged(Connection& connection, Bytes frame) noexcept {
  if (take_at_once<FI_MSG>(connection, frame)) return;
  if (connection.engine.mailbox(FI_TAGGED).posted.deep()) return take_behind_deep_queue(connection, frame);
  take_frame(connection, frame);
}

}  // namespace

void Lane::on_frame(Channel& channel, Bytes frame) noexcept {
  Connection& connection = *connection_of(channel);
  if (!take_at_once<FI_TAGGED>(connection, frame)) take_other_than_tagged(connection, frame);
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
