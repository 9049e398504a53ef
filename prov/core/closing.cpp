// Noticing that a peer is gone, and closing channels.
#include <algorithm>

#include "base/text.hpp"
#include "exchange.hpp"

namespace weft::core {
namespace {

using namespace std::chrono_literals;

/// How many sweeps a closed channel tries to say so. If it cannot, the peer's next ping is answered by reset.
constexpr int kLastWordSweeps = 4;

}  // namespace

void Exchange::close(Conversation& channel) noexcept {
  channel.given_up = true;
  const std::lock_guard guard(domain_.mutex);
  seal(channel);
  end(channel, FI_ECONNABORTED, "we closed the channel", Outlook::peer_may_live);
}

void Exchange::end(Conversation& channel, int error, std::string_view what, Outlook outlook) noexcept {
  if (!channel.live()) return;
  const bool peer_knows = channel.farewell || channel.owes(wire::Kind::hello);
  channel.owed = peer_knows ? 0 : Conversation::bit(wire::Kind::bye);
  channel.closure = {error, {}, outlook == Outlook::peer_may_live};
  try {
    channel.cause = text("{}: {}", port_.describe(channel.peer.network), what);
    channel.closure.cause = channel.cause;
  } catch (const std::bad_alloc&) {
    channel.closure.cause = "the channel closed, and there was no memory to say why";
  }
  channel.state = State::ending;
  channel.unlink();
  ending_.push_back(channel);
  news_ = true;
  stir();
}

void Exchange::end_for(Conversation& channel, const std::exception& failure) noexcept {
  const auto* const error = dynamic_cast<const Error*>(&failure);
  end(channel, error != nullptr ? error->code() : FI_ENOMEM, failure.what(), Outlook::peer_gone);
}

void Exchange::finish_endings() noexcept {
  // Frames that have reached the provider are reported before the closure.
  while (take_completions(Frames::copied)) continue;

  while (!ending_.empty()) {
    const bool touches_memory =
        std::any_of(ending_.begin(), ending_.end(), [this](const Conversation& channel) {
          return !channel.reading.posted.empty() || (channel.reading.peer_reads && domain_.serves_reads());
        });
    Conversations batch;
    batch.swap(ending_);
    if (touches_memory) replace_lane();
    while (!batch.empty()) finish(batch.front());
  }
  while (!accepting_.empty()) become_open(*pop(accepting_).channel);
}

void Exchange::finish(Conversation& channel) noexcept {
  seal(channel);
  channel.unlink();
  channel.state = State::ended;
  channel.vigil = {};
  if (channel.opened) --open_channels_;
  channel.closure.can_reconnect &= channel.outflow.all_consumed();
  discard(channel.early);
  while (!channel.unsent.empty()) {
    --channel.buffers;
    port_.buffers().give_back(static_cast<Buffer&>(pop(channel.unsent)));
  }
  for (Item& read : channel.reading.waiting) static_cast<Read&>(read).error = channel.closure.error;
  reports_.splice(reports_.end(), channel.reading.waiting);

  if (channel.opened || channel.opening.role == Item::Role::ready) {
    reports_.push_back(channel.closing);
  } else {
    channel.state = State::forgotten;
  }
  flush(channel);
}

void Exchange::destroy(Conversation& channel) noexcept {
  if (last_heard_ == &channel) last_heard_ = nullptr;
  port_.drop_route(channel.route);
  if (channel.reading.route) port_.drop_route(*channel.reading.route);
  for (const Port::Route route : channel.reading.old_routes) port_.drop_route(route);
  const auto [first, last] = by_peer_.equal_range(channel.peer.id);
  by_peer_.erase(std::find_if(first, last, [&](const auto& entry) { return entry.second == &channel; }));
  channels_.erase(std::uint64_t{channel.token});
}

void Exchange::sweep() noexcept {
  for (auto next = channels_.begin(); next != channels_.end();) {
    Conversation& channel = (next++)->second;
    if (channel.live()) {
      watch_over(channel);
    } else if (channel.state == State::forgotten) {
      channel.vigil.silent_for += sweep_period_;
      if (channel.vigil.silent_for > kLastWordSweeps * sweep_period_) channel.owed = 0;
      if (channel.owed == 0 && channel.sending == 0) destroy(channel);
    }
  }
  port_.replenish(open_channels_);
  port_.buffers().trim();
  if (channels_.empty()) pace_.store(Pace::no_channels, std::memory_order_relaxed);
}

void Exchange::watch_over(Conversation& channel) noexcept {
  Conversation::Vigil& vigil = channel.vigil;
  Conversation::Reading& reading = channel.reading;
  const auto overdue = [this](Conversation::Duration& waited, bool waiting) {
    waited = waiting ? waited + sweep_period_ : 0ms;
    return timeout_ != 0ms && waited > timeout_;
  };

  if (reading.posted.empty()) {
    for (const Port::Route route : std::exchange(reading.old_routes, {})) port_.drop_route(route);
  }
  const bool answering = vigil.silent_for < 4 * sweep_period_;
  if (overdue(vigil.gap_for, channel.inflow.has_gap() && (answering || channel.farewell))) {
    end(channel, FI_EIO, "the provider lost a frame", Outlook::peer_gone);
  } else if (overdue(reading.unreachable_for,
                     answering && !reading.waiting.empty() && reading.posted.empty())) {
    end(channel, FI_ETIMEDOUT, "the peer answers, but its second endpoint cannot be reached",
        Outlook::peer_gone);
  } else if (std::exchange(vigil.heard, false)) {
    vigil.silent_for = vigil.missing_for = 0ms;
    vigil.pinged_at.reset();
    vigil.knock.stop();
  } else {
    vigil.silent_for += sweep_period_;
    probe(channel);
  }
}

bool Exchange::ping_if_due(Conversation& channel) noexcept {
  Conversation::Vigil& vigil = channel.vigil;
  const Conversation::Duration interval = timeout_ != 0ms ? timeout_ / 4 : 15s;
  const bool awaited =
      !channel.outflow.all_arrived() || channel.reading.count != 0 || channel.inflow.has_gap();
  const bool unanswered = vigil.pinged_at.has_value();
  if (unanswered ? vigil.silent_for >= *vigil.pinged_at + interval
                 : awaited || vigil.silent_for >= interval) {
    vigil.pinged_at = vigil.silent_for;
    // Pings must not pile up behind a send to a stopped peer.
    if (channel.sending == 0) channel.owe(wire::Kind::ping);
    flush(channel);
  }
  return unanswered || vigil.disconnected;
}

void Exchange::probe(Conversation& channel) noexcept {
  Conversation::Vigil& vigil = channel.vigil;
  const bool connecting = channel.state == State::connecting;
  bool present = channel.sending == 0 && channel.owed == 0;
  if (!connecting && !ping_if_due(channel)) return;
  if (vigil.repeats_hello && channel.sending == 0) {
    channel.owe(wire::Kind::hello);
    flush(channel);
  }

  if (domain_.choice.over_tcp) {
    const Knock::Answer answer = vigil.knock.check(channel.peer.network, timeout_ / 2);
    if (answer == Knock::Answer::gone) {
      end(channel, connecting ? FI_ECONNREFUSED : FI_ECONNRESET, "nothing listens there", Outlook::peer_gone);
      return;
    }
    // After a lost connection, the listener may be another process that got the same port.
    present = answer == Knock::Answer::present && !vigil.disconnected;
  }
  vigil.missing_for = present ? 0ms : vigil.missing_for + sweep_period_;
  if (timeout_ != 0ms && vigil.silent_for >= timeout_ && (connecting || vigil.missing_for >= timeout_ / 2)) {
    end(channel, FI_ETIMEDOUT, connecting ? "no answer to our set-up" : "the peer is silent",
        Outlook::peer_may_live);
  }
}

}  // namespace weft::core
