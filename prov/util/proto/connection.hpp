#pragma once

#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "proto/credit.hpp"
#include "proto/lane.hpp"
#include "proto/task.hpp"

namespace weft {

class Operation;
struct Stored;
struct Unacknowledged;
struct Open;
struct Busy;

/// What the two ends of a connection know of each other's regions. Only one-sided links have it.
struct KeyExchange {
  /// The peer's regions. One that has been asked for but has no native key allows nothing.
  std::unordered_map<std::uint64_t, wire::NativeKey> known;
  /// Our regions that the peer has asked for.
  std::unordered_set<std::uint64_t> told;
};

/// The protocols' state for one channel. Answers go back on the channel that brought the question.
/// It outlives the channel while messages from it are stored.
struct Connection : Hook<Open>, Hook<Busy> {
  enum class State : std::uint8_t { opening, ready, closing, closed };

  Connection(Lane& owner, Peer& other) noexcept
      : engine(owner.engine), lane(owner), peer(other), peer_id(other.address.id) {}

  template <typename Header>
  [[nodiscard]] bool send(const Header& header, Bytes body = {},
                          Urgency urgency = Urgency::ordinary) noexcept {
    return state < State::closing && channel->send(wire::words(header), body, urgency);
  }

  template <typename Header>
  [[nodiscard]] bool lend(const Header& header, Bytes body) const noexcept {
    return state == State::ready && channel->lend(wire::words(header), body);
  }

  /// Sends now or, after earlier replies, as soon as there is room.
  template <typename Header>
  void reply(const Header& header, Bytes body = {}) noexcept {
    const Urgency urgency = body.empty() ? Urgency::reply : Urgency::ordinary;
    if (!replies.empty() || !send(header, body, urgency)) queue_reply(wire::words(header), body);
  }

  /// Has flush() called before the current or next progress call returns.
  void schedule() noexcept;
  /// Sends what is owed and queued, as far as there is room. Returns whether nothing is left.
  bool flush() noexcept;
  /// Pushes the tasks of one queue until one blocks.
  bool drain(List<Task, Queued>& queue);
  /// Tops the peer's credit up, if there is room for a worthwhile portion.
  void grant_credit() noexcept;
  /// Keeps Peer::clear true to its definition.
  void update_clear() noexcept;

  /// Gives the channel up. Its tasks fail when the link has let go of their memory.
  void abandon(int error, std::string_view cause) noexcept;
  /// Abandons it for the exception that is being handled.
  void abandon_for_exception() noexcept;

  /// The task that a frame names, or null if it has gone.
  template <typename Type>
  [[nodiscard]] Type* task(wire::TaskId id) const {
    Task* const found = find_task(id);
    return found != nullptr ? &own<Type>(*found) : nullptr;
  }
  /// A task that a frame names, which must be of this connection and type.
  template <typename Type>
  [[nodiscard]] Type& own(Task& task) const {
    wire::require(&task.connection == this && task.role == Type::kRole,
                  "a frame names a transfer that is not the peer's");
    return static_cast<Type&>(task);
  }
  KeyExchange& keys();

  Channel* channel = nullptr;
  Engine& engine;
  Lane& lane;
  Peer& peer;
  const EndpointId peer_id;
  /// What we may send.
  Credit credit = kFirstCredit;
  Account account;
  State state = State::opening;
  /// It is ready, and the endpoint is not closing.
  bool takes_frames = false;
  /// Also, reporting a receive needs no lock and no counter.
  bool takes_at_once = false;
  bool was_ready = false;
  /// An inject was accepted before it was ready.
  bool injected_early = false;
  /// A native write has completed, but may not be visible at the peer yet.
  bool unflushed = false;
  /// The peer has returned credit, so it has had messages.
  bool credited = false;
  /// Operations that have begun and not completed: what a fence waits for.
  std::uint32_t unfinished = 0;
  /// Tasks that the peer made us start.
  std::uint32_t answers = 0;
  /// The lane's count of received messages when the last long eager message began. Wraps around.
  std::uint32_t received_at_last_send = ~std::uint32_t{0};
  /// A chunk has been lent since flush() last began.
  bool lent_in_flush = false;

  List<Task, Owned> tasks;
  /// The three queues, most urgent first. Requests are the caller's operations, in order.
  List<Task, Queued> replies;
  List<Task, Queued> requests;
  List<Task, Queued> streams;

  List<Operation, Unacknowledged> unacknowledged;
  std::uint64_t acks_requested = 0;
  std::uint64_t acks_owed = 0;
  std::uint64_t acks_sent = 0;

  /// The eager message that is part way in: it fills `partial_stored` or else the task `partial_task`.
  Stored* partial_stored = nullptr;
  wire::TaskId partial_task = 0;
  /// Byte credit keeps these small.
  std::uint32_t partial_offset = 0;
  std::uint32_t partial_size = 0;
  /// The peer's RMA operation whose remaining frames must have no effect.
  wire::TaskId refused = 0;

  std::unique_ptr<KeyExchange> key_exchange;
  Failure failure;

 private:
  void queue_reply(Head head, Bytes body) noexcept;
  [[nodiscard]] Task* find_task(wire::TaskId id) const noexcept;
};

/// A task that exists because the peer asked for something. A peer that keeps asking and never takes its
/// answers loses its connection.
class Answer : public Task {
 public:
  explicit Answer(Connection& owner);
  ~Answer() override { --connection.answers; }
};

}  // namespace weft
