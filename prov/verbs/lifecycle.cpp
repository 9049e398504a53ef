// The Engine's slow side. The host is never called with the control lock held, so it cannot stall set-up.
#include <rdma/fi_errno.h>

#include "base/text.hpp"
#include "verbs/engine.hpp"
#include "verbs/path.hpp"

namespace weft::verbs {
namespace {

using State = Connection::State;

constexpr int kNewsPerPoll = 64;

/// Whether waiting longer could show that more of its frames arrived.
bool frames_in_doubt(const Lane& lane) {
  return lane.connected && lane.phase != Lane::Phase::failed && lane.has_frames();
}

/// Empty if there is no memory for it.
std::string cause_of(const Connection& connection, const Port& port) noexcept {
  const Failure& failure = connection.failure;
  try {
    return text("{}, {}, to {}: {}{}", port.name(), describe(port.route), describe(connection.route),
                failure.what, failure.detail != nullptr ? text(" ({})", failure.detail) : "");
  } catch (const std::bad_alloc&) {
    return {};
  }
}

}  // namespace

void Engine::attend() noexcept {
  std::unique_lock guard(control_);
  attention_.give();
  index_new_lanes();
  keepalive_.count_ticks();
  const bool relief_due = std::exchange(relief_due_, false);
  guard.unlock();

  if (fetched_ != 0 || relief_due) drain();
  if (relief_due) sender_.relieve();
  keepalive_.probe_due();
  for (int count = 0; count < kNewsPerPoll; ++count) {
    guard.lock();
    Connection* const connection = connector_.take_news();
    guard.unlock();
    if (connection == nullptr) return;
    review(VerbsChannel::of(*connection));
  }
  attention_.call();
}

void Engine::index_new_lanes() noexcept {
  const std::lock_guard guard(control_);
  while (Lane* const lane = connector_.take_unindexed()) lanes_.add(*lane);
}

void Engine::review(VerbsChannel& channel) noexcept {
  std::unique_lock guard(control_);
  index_new_lanes();
  keepalive_.add(channel);
  const State state = channel.state;
  // The host must hear the last of one channel to a peer before the first of the next.
  const bool its_turn = !connector_.has_predecessor(channel);
  Lane& messages = channel.messages;
  if (state == State::broken) {
    channel.shut();
    // Flushed behind the unsignalled frames, a probe shows whether they arrived. If it cannot be posted, they
    // count as lost once the connection is overdue.
    if (frames_in_doubt(messages) && messages.signalled != messages.posted)
      static_cast<void>(sender_.probe(messages));
  } else {
    channel.take_over(messages);
  }
  const bool finished = channel.overdue || (channel.receives_ended && !frames_in_doubt(messages));
  guard.unlock();

  if (state == State::broken && finished && its_turn) return conclude(channel);
  if (its_turn && (state == State::established || channel.early_frames != nullptr)) announce(channel);
  if (state == State::established && channel.application &&
      channel.application->phase == Lane::Phase::failed) {
    renew_application_lane(channel);
  }
}

void Engine::announce(VerbsChannel& channel) noexcept {
  if (!channel.announced && !channel.given_up) {
    channel.announced = channel.delivering = true;
    // `wanted` is written by this thread alone.
    if (channel.wanted) {
      host_.on_ready(channel);
    } else {
      host_.on_accepted(channel, channel.peer);
    }
  }
  ReceiveBuffer* oldest = nullptr;
  while (ReceiveBuffer* const buffer = channel.early_frames) {
    channel.early_frames = buffer->next();
    buffer->request.next = reinterpret_cast<ibv_recv_wr*>(std::exchange(oldest, buffer));
  }
  while (oldest != nullptr) {
    ReceiveBuffer& buffer = *std::exchange(oldest, oldest->next());
    if (channel.delivering) host_.on_frame(channel, {buffer.bytes(), buffer.size});
    queues_.recycle(buffer);
  }
}

void Engine::destroy_pair(Lane& lane) noexcept {
  const std::lock_guard guard(control_);
  lane.unindexed.unlink();
  lanes_.remove(lane);
  lane.pair.reset();
  lane.connected = false;
}

void Engine::renew_application_lane(VerbsChannel& channel) noexcept {
  // The target's queue pair stopped at the refused request, so those behind it never ran. They stay queued.
  Lane& lane = *channel.application;
  destroy_pair(lane);
  drain();  // their flushed completions hold the entries that they will need again
  const std::lock_guard guard(control_);
  if (channel.state == State::broken) return;
  sender_.set_phase(lane, Lane::Phase::held);
  connector_.call_application(channel);
}

void Engine::conclude(VerbsChannel& channel) noexcept {
  drain();  // destroying a queue pair may erase its completions
  if (channel.early_frames != nullptr) announce(channel);

  const std::array lanes{&channel.messages, channel.application.get()};
  std::unique_lock guard(control_);
  for (Lane* const lane : lanes) {
    if (lane != nullptr) destroy_pair(*lane);
  }
  channel.target.reset();
  const Failure failure = channel.failure;
  const std::string cause = cause_of(channel, connector_.port());
  guard.unlock();
  drain();  // or it may leave them, in entries that are about to be handed out again

  const bool lost = channel.messages.has_frames();
  // FI_EACCES would tell the host that the channel goes on.
  const int error = failure.error == FI_EACCES ? FI_EIO : failure.error;
  for (Lane* const lane : lanes) {
    if (lane == nullptr) continue;
    while (Transfer* const transfer = sender_.abandon(*lane)) host_.on_transfer(channel, *transfer, error);
  }
  if (channel.announced || channel.wanted) {
    host_.on_closed(channel, {error, cause.empty() ? failure.what : std::string_view(cause),
                              failure.peer_may_answer && !lost});
  }
  guard.lock();
  keepalive_.remove(channel);
  connector_.remove(channel);
}

}  // namespace weft::verbs
