#include "proto/operation.hpp"

#include "proto/engine.hpp"
#include "proto/lifecycle.hpp"
#include "proto/move.hpp"

namespace weft {
namespace {

constexpr std::uint64_t kTicksToEndByItself = 3;

fi_cq_tagged_entry entry_for(const Order& order) {
  constexpr std::uint64_t kReported = FI_SEND | FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_READ | FI_WRITE;
  return {.op_context = order.context, .flags = order.flags & kReported};
}

[[gnu::noinline]] Admission admit_with_care(Engine& engine, const Order& order) {
  Peer& peer = engine.peers.at(order.destination);
  // A caller that retries without reading completions must not spin for ever.
  if (engine.backlog >= limits::kTransmitDepth) engine.progress();
  if (engine.backlog >= limits::kTransmitDepth || !engine.transmits.make_room()) return {nullptr, -FI_EAGAIN};

  if (Connection* const connection = outgoing_connection(engine, peer)) return {connection, 0};
  if ((order.flags & kUnattended) != 0) return {nullptr, -peer.failure.error};
  engine.transmits.fail(entry_for(order), peer.failure.error, peer.failure.cause(),
                        counter_for(engine, order.flags));
  return {nullptr, 0};
}

}  // namespace

Counter* counter_for(const Engine& engine, std::uint64_t flags) noexcept {
  if ((flags & FI_SEND) != 0) return engine.counters.send;
  return (flags & FI_READ) != 0 ? engine.counters.read : engine.counters.write;
}

Admission admit(Engine& engine, const Order& order) {
  Connection* const connection = clear_connection(engine, order.destination);
  return connection != nullptr ? Admission{connection, 0} : admit_with_care(engine, order);
}

Operation::Operation(Connection& owner, Role kind, const Order& given) noexcept
    : Task(owner, kind), order(given) {
  ++owner.engine.transmits.open;
  ++owner.engine.backlog;
}

Operation::~Operation() {
  leave_backlog();
  --connection.engine.transmits.open;
  if (begun_) --connection.unfinished;
}

void Operation::leave_backlog() noexcept {
  if (std::exchange(in_backlog_, false)) --connection.engine.backlog;
}

void Operation::begin() noexcept {
  if (!std::exchange(begun_, true)) ++connection.unfinished;
}

void Operation::await_ack() noexcept {
  ack_number = ++connection.acks_requested;
  Hook<Unacknowledged>::unlink();
  connection.unacknowledged.push_back(*this);
}

bool Operation::passes_fence() {
  if (connection.unfinished == 0 && connection.unflushed) start_flush(connection, nullptr);
  return connection.unfinished == 0;
}

bool Operation::push() { return (begun_ || (order.flags & FI_FENCE) == 0 || passes_fence()) && advance(); }

ssize_t Operation::submit() noexcept {
  Connection& owner = connection;
  const bool first =
      owner.requests.empty() && owner.replies.empty() && owner.state < Connection::State::closing;
  owner.requests.push_back(*this);
  try {
    if (first && push()) return 0;
  } catch (const std::exception&) {
    if (!begun_) {
      retire();
      return -FI_ENOMEM;
    }
    owner.abandon_for_exception();
  }
  // An inject must arrive even if the caller never calls again, so it cannot wait here.
  if ((order.flags & FI_INJECT) != 0 && !begun_) {
    retire();
    owner.engine.progress();
    return -FI_EAGAIN;
  }
  owner.schedule();
  owner.update_clear();
  return 0;
}

void Operation::note_failure(int error, std::string_view cause) noexcept {
  if (failure_.error == 0) failure_.set(error, cause);
}

void Operation::finish() noexcept {
  const Engine& engine = connection.engine;
  Counter* const counter = counter_for(engine, order.flags);
  if (failure_.error == 0) {
    engine.transmits.succeed(order.flags, {entry_for(order), FI_ADDR_NOTAVAIL}, counter);
  } else if (!engine.closing) {
    engine.transmits.fail(entry_for(order), failure_.error, failure_.cause(), counter);
  }
  retire();
}

void Operation::finish_if_done() noexcept {
  if (!begun_ || queued() || Hook<Unacknowledged>::is_linked() || !done()) return;
  // A send to a peer that never answers must fail, so it waits for the set-up. An inject cannot.
  if (!connection.was_ready) {
    if ((order.flags & kUnattended) == 0) return;
    connection.injected_early = true;
  }
  finish();
}

void Operation::fail(const Failure& failure) noexcept {
  note_failure(failure.error, failure.cause());
  finish();
}

void Operation::cancel() noexcept {
  if (!begun_) return fail(Failure(FI_ECANCELED));
  Engine& engine = connection.engine;
  cancelled_at_tick = engine.ticks;
  engine.cancelled.push_back(*this);
  engine.request_tick();
  withdraw(false);
}

void Operation::expire() noexcept {
  Hook<Cancelled>::unlink();
  note_failure(FI_ECANCELED, {});
  if (exposes_memory()) {
    return connection.abandon(FI_ECONNABORTED, "a cancelled transfer could not be stopped in any other way");
  }
  withdraw(true);
  abandoned = true;
  finish();
}

void on_acknowledge(Connection& connection, const wire::Acknowledge& acknowledge) {
  const std::uint64_t count = acknowledge.count;
  wire::require(count <= connection.acks_requested, "it acknowledges frames that were never sent");
  while (!connection.unacknowledged.empty() && connection.unacknowledged.front().ack_number <= count) {
    Operation& operation = connection.unacknowledged.front();
    connection.unacknowledged.pop_front();
    operation.on_acknowledged();
  }
}

bool cancel_operation(Engine& engine, void* context) noexcept {
  if (engine.transmits.open == 0) return false;
  for (Connection& connection : engine.connections) {
    for (Task& task : connection.tasks) {
      if (task.role != Task::Role::send && task.role != Task::Role::remote) continue;
      auto& operation = static_cast<Operation&>(task);
      if (operation.order.context != context || operation.Hook<Cancelled>::is_linked()) continue;
      operation.cancel();
      connection.schedule();
      return true;
    }
  }
  return false;
}

void expire_cancelled(Engine& engine) noexcept {
  while (!engine.cancelled.empty()) {
    Operation& oldest = engine.cancelled.front();
    if (engine.ticks - oldest.cancelled_at_tick < kTicksToEndByItself) return engine.request_tick();
    oldest.expire();
  }
}

}  // namespace weft
