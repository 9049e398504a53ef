#include "proto/send.hpp"

#include "proto/outflow.hpp"

namespace weft {
namespace {

class Send final : public Operation {
 public:
  static constexpr Role kRole = Role::send;

  Send(Connection& owner, const Order& given, const Pieces& payload, std::uint64_t tag)
      : Operation(owner, kRole, given), tag_(tag), payload_(payload) {
    // Any other inject is copied into a frame before its call returns.
    if ((order.flags & FI_INJECT) != 0 && (order.flags & FI_MATCH_COMPLETE) != 0) {
      copy_ = std::make_unique<std::byte[]>(payload.size());
      payload.read(0, {copy_.get(), payload.size()});
      payload_ = Pieces(copy_.get(), payload.size());
    }
  }

  void on_pull(const wire::Pull& pull) {
    wire::require(begun() && announced_, "it pulls a message that was not announced");
    outflow_.on_pull(pull, payload_.size());
    if (!queued()) connection.streams.push_back(*this);
    connection.schedule();
  }

  void on_withdrawn() {
    wire::require(Hook<Cancelled>::is_linked() && announced_,
                  "it withdraws a message that was not cancelled");
    fail(Failure(FI_ECANCELED));
  }

 private:
  [[nodiscard]] std::uint64_t ack_flag() const noexcept {
    return (order.flags & kAcknowledged) != 0 ? wire::kWantsAck : 0;
  }

  [[nodiscard]] wire::Message message(wire::Kind kind, std::uint64_t flags,
                                      wire::TaskId task) const noexcept {
    return {{kind, flags | (order.flags & wire::kMessageFlags), task}, tag_, order.data};
  }

  bool advance() override {
    const bool pushed = !begun() ? start() : announced_ ? stream() : send_rest();
    if (!pushed) return false;
    leave_queue();
    leave_backlog();
    finish_if_done();
    return true;
  }

  bool start() {
    if (connection.credit.messages == 0) return false;
    const std::size_t size = payload_.size();
    const bool fits = size <= connection.lane.traits.eager_limit || size <= limits::kInjectSize;
    if (!fits || byte_cost(size) > connection.credit.bytes || (order.flags & FI_MATCH_COMPLETE) != 0)
      return announce();

    // With no message from the peer since our last one it is probably still busy with that, so pieces can be
    // large.
    const auto received = static_cast<std::uint32_t>(connection.lane.statistics.received_messages);
    streaming_ = std::exchange(connection.received_at_last_send, received) == received;
    // The start of a loan goes ahead by itself, so that the match stands even if the loan fails half way.
    if (!std::exchange(asked_to_lend_, true))
      lends_ = size <= kLargestLoan && would_lend(connection, payload_, size);
    const Bytes body = lends_ ? Bytes() : next_fragment();
    const bool whole = body.size() == size;
    if (whole
            ? !connection.send(message(wire::Kind::message, ack_flag(), 0), body)
            : !connection.send(wire::MessageStart{message(wire::Kind::message_start, 0, id()), size}, body)) {
      return false;
    }
    begin();
    --connection.credit.messages;
    connection.credit.bytes -= byte_cost(size);
    ++connection.lane.statistics.eager_messages;
    connection.lane.statistics.eager_bytes += size;
    sent_ = body.size();
    if (!lends_ || !connection.lend(wire::Plain{wire::Kind::message_more}, payload_.run(0, size)))
      return send_rest();
    sent_ = size;  // and delivered, so it needs no acknowledgement
    return true;
  }

  Bytes next_fragment() noexcept {
    const std::size_t size = payload_.size();
    const std::size_t most = streaming_ ? connection.channel->max_body : fragment_size(connection, size);
    return connection.engine.gather(payload_, sent_, std::min(size - sent_, most));
  }

  bool send_rest() noexcept {
    while (sent_ != payload_.size()) {
      const Bytes body = next_fragment();
      const bool last = sent_ + body.size() == payload_.size();
      if (!connection.send(wire::Plain{{wire::Kind::message_more, last ? ack_flag() : 0}}, body))
        return false;
      sent_ += body.size();
    }
    if (ack_flag() != 0) await_ack();
    return true;
  }

  bool announce() {
    const wire::MessageStart start{message(wire::Kind::announce, 0, id()), payload_.size()};
    if (!connection.send(wire::Announce{start, outflow_.first_offer(connection, payload_)})) {
      outflow_ = {};  // a send that waits should hold no pin, and may yet go eagerly
      return false;
    }
    begin();
    announced_ = true;
    --connection.credit.messages;
    ++connection.lane.statistics.rendezvous_messages;
    connection.lane.statistics.rendezvous_bytes += payload_.size();
    return true;
  }

  bool stream() {
    const bool wants_proof = ack_flag() != 0 || (order.flags & FI_MATCH_COMPLETE) != 0;
    return outflow_.push(connection, payload_, wants_proof ? this : nullptr);
  }

  [[nodiscard]] bool done() const noexcept override {
    return announced_ ? outflow_.done() : sent_ == payload_.size();
  }
  [[nodiscard]] bool exposes_memory() const noexcept override { return outflow_.has_offers(); }

  void withdraw(bool for_good) noexcept override {
    if (done() || (!announced_ && !for_good)) return;
    connection.reply(wire::Plain{{wire::Kind::withdraw, for_good ? wire::kFinal : 0, id()}});
  }

  const std::uint64_t tag_;
  std::size_t sent_ = 0;
  bool streaming_ = false;
  bool announced_ = false;
  bool asked_to_lend_ = false;
  bool lends_ = false;
  Outflow outflow_;
  std::unique_ptr<std::byte[]> copy_;
  Pieces payload_;
};

/// All of it has gone.
class SentMessage final : public Operation {
 public:
  SentMessage(Connection& owner, const Order& given) noexcept : Operation(owner, Role::send, given) {
    begin();
    leave_backlog();
    await_ack();
  }

 private:
  bool advance() override { return true; }
  [[nodiscard]] bool done() const noexcept override { return true; }
  [[nodiscard]] bool exposes_memory() const noexcept override { return false; }
};

/// Credit comes back only when we poll, which a caller that only sends never does.
bool lacks_credit(const Peer* peer, std::size_t size) {
  if (peer == nullptr || peer->outgoing == nullptr) return false;
  const Connection& connection = *peer->outgoing;
  return connection.credit.messages == 0 ||
         (size <= connection.lane.traits.eager_limit && byte_cost(size) > connection.credit.bytes);
}

/// As send_at_once(), for a message that completes when it is acknowledged.
[[gnu::flatten]] bool send_for_acknowledgement(Engine& engine, const Order& order, Bytes payload,
                                               std::uint64_t tag) {
  if ((order.flags & kAcknowledged) == 0 || (order.flags & (FI_MATCH_COMPLETE | FI_FENCE)) != 0) return false;
  Connection* const connection = clear_connection(engine, order.destination);
  if (connection == nullptr) return false;
  TaskRoom<SentMessage> room(engine);
  if (!send_whole(*connection, payload, tag, order.data,
                  (order.flags & wire::kMessageFlags) | wire::kWantsAck))
    return false;
  room.start(*connection, order);
  return true;
}

ssize_t start_send(Engine& engine, const Order& order, const Pieces& payload, std::uint64_t tag) {
  if (lacks_credit(engine.peers.cached(order.destination), payload.size())) engine.progress();
  const Admission admission = admit(engine, order);
  if (admission.connection == nullptr) return admission.result;
  return start_task<Send>(*admission.connection, order, payload, tag).submit();
}

}  // namespace

[[gnu::noinline]] ssize_t send_later(Engine& engine, const Order& order, Bytes payload, std::uint64_t tag) {
  if (send_for_acknowledgement(engine, order, payload, tag)) return 0;
  return start_send(engine, order, Pieces(payload.data(), payload.size()), tag);
}

ssize_t send_message(Engine& engine, const Order& order, const Pieces& payload, std::uint64_t tag) {
  if (payload.size() <= Engine::kScratchSize) {
    const Bytes whole = engine.gather(payload, 0, payload.size());
    if (send_at_once(engine, order.destination, whole, tag, order.data, order.context, order.flags) ||
        send_for_acknowledgement(engine, order, whole, tag)) {
      return 0;
    }
  }
  return start_send(engine, order, payload, tag);
}

void on_pull(Connection& connection, const wire::Pull& pull) {
  if (Send* const send = connection.task<Send>(pull.lead.task())) send->on_pull(pull);
}

void on_withdrawn(Connection& connection, wire::Plain head) {
  if (Send* const send = connection.task<Send>(head.lead.task())) send->on_withdrawn();
}

}  // namespace weft
