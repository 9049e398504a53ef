// Sending on a connection: its queues, acknowledgements and credit.
#include "proto/connection.hpp"

#include <boost/container/static_vector.hpp>

#include "base/text.hpp"
#include "proto/engine.hpp"

namespace weft {
namespace {

/// A correct peer causes at most one answer for each message that we store and each request that it may have
/// open.
constexpr std::uint32_t kMostAnswers = 2 * limits::kUnexpectedMessages;

class Reply final : public Answer {
 public:
  Reply(Connection& owner, Head head, Bytes body)
      : Answer(owner), head_(head.begin(), head.end()), body_(body.begin(), body.end()) {}

  bool push() override {
    // Only a Chunk has a body, so it can go in parts if the link now takes less than when it was queued.
    while (body_.size() - sent_ > connection.channel->max_body) {
      const std::size_t part = connection.channel->max_body;
      if (!connection.channel->send({head_.data(), head_.size()}, Bytes(body_).subspan(sent_, part),
                                    Urgency::ordinary)) {
        return false;
      }
      head_[offsetof(wire::Chunk, offset) / 8] += part;
      sent_ += part;
    }
    const Urgency urgency = body_.empty() ? Urgency::reply : Urgency::ordinary;
    if (!connection.channel->send({head_.data(), head_.size()}, Bytes(body_).subspan(sent_), urgency))
      return false;
    retire();
    return true;
  }

 private:
  boost::container::static_vector<std::uint64_t, kMaxHeadWords> head_;
  std::vector<std::byte> body_;
  std::size_t sent_ = 0;
};

}  // namespace

void wire::reject(const char* fault) { refuse(FI_EIO, "the peer broke the protocol: {}", fault); }

Answer::Answer(Connection& owner) : Task(owner, Role::other) {
  wire::require(owner.answers < kMostAnswers, "it does not take its answers");
  ++owner.answers;
}

[[gnu::noinline]] void Connection::queue_reply(Head head, Bytes body) noexcept {
  if (state >= State::closing) return;
  try {
    replies.push_back(start_task<Reply>(*this, head, body));
    schedule();
    update_clear();
  } catch (const std::exception&) {
    abandon_for_exception();
  }
}

void Connection::schedule() noexcept {
  if (!Hook<Busy>::is_linked()) engine.busy.push_back(*this);
  engine.stir();
}

void Connection::update_clear() noexcept {
  if (peer.outgoing != this) return;
  const bool clear = state == State::ready && requests.empty() && replies.empty() && !peer.refuses_sends;
  peer.clear = clear ? this : nullptr;
}

bool Connection::drain(List<Task, Queued>& queue) {
  while (!queue.empty()) {
    if (state >= State::closing || !queue.front().push()) return false;
  }
  return true;
}

void Connection::grant_credit() noexcept {
  const Credit room{static_cast<std::int64_t>(limits::kUnexpectedMessages) - engine.stored.messages,
                    engine.options.unexpected_budget - engine.stored.bytes};
  const Credit target = account.target(room, engine.open_connections);
  // Credit goes out in large portions, so that a peer near its limit does not get a frame for each message.
  const auto portion = [&](std::int64_t Credit::*part) {
    const std::int64_t missing = target.*part - account.granted.*part;
    const bool worthwhile = missing >= kFirstCredit.*part / 4;
    if (worthwhile) account.low.*part = target.*part / 2 + 1;
    account.granted.*part += worthwhile ? missing : 0;
    return static_cast<std::uint64_t>(worthwhile ? missing : 0);
  };
  const wire::Credit grant{wire::Kind::credit, portion(&Credit::messages), portion(&Credit::bytes)};
  if (grant.messages != 0 || grant.bytes != 0) reply(grant);
}

bool Connection::flush() noexcept {
  lent_in_flush = false;
  try {
    const bool replied = drain(replies);
    // An acknowledgement must not overtake the refusals of the frames that it covers.
    if (replied && acks_sent != acks_owed &&
        send(wire::Acknowledge{wire::Kind::acknowledge, acks_owed}, {}, Urgency::reply)) {
      acks_sent = acks_owed;
    }
    if (account.runs_low()) grant_credit();
    if (replies.empty()) {
      drain(requests);
      if (!streams.empty()) {
        drain(streams);
        if (replies.empty()) drain(requests);  // a stream that ended may have lifted a fence
      }
    }
  } catch (const std::exception&) {
    abandon_for_exception();
  }
  update_clear();
  // A peer without message credit sends nothing that would make us look at its account again.
  const bool starved = account.granted.messages == 0;
  return state >= State::closing ||
         (replies.empty() && requests.empty() && streams.empty() && acks_sent == acks_owed && !starved);
}

[[gnu::noinline]] void Connection::abandon(int error, std::string_view cause) noexcept {
  if (state >= State::closing) return;
  failure.set(error, cause);
  state = State::closing;
  takes_frames = takes_at_once = false;
  if (!peer.left && !std::exchange(peer.dropped_frames, true)) ++peer.references;
  update_clear();
  channel->close();
  engine.stir();
}

[[gnu::noinline]] void Connection::abandon_for_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    abandon(error.code(), error.what());
  } catch (const std::exception&) {
    abandon(FI_ENOMEM, "out of memory");
  }
}

Task* Connection::find_task(wire::TaskId id) const noexcept { return engine.tasks.find(id); }

KeyExchange& Connection::keys() {
  if (!key_exchange) key_exchange = std::make_unique<KeyExchange>();
  return *key_exchange;
}

}  // namespace weft
