#include "verbs/keepalive.hpp"

#include <algorithm>

namespace weft::verbs {
namespace {

constexpr std::size_t kTicksPerRound = 8;

}  // namespace

Keepalive::Keepalive(const LinkContext& context, Attention& attention, const Sender& sender)
    : tick_(Control::Clock::duration(context.peer_timeout) / (4 * kTicksPerRound)),
      sender_(sender),
      timer_(context.control.timer([this, &attention] {
        // Each tick earns an eighth of a round, and one round is the most that can be owed.
        earned_ = std::min(earned_ + count_, count_ * kTicksPerRound);
        if (earned_ >= kTicksPerRound) attention.call();
        timer_->start(tick_);
      })) {}

void Keepalive::add(VerbsChannel& channel) noexcept {
  if (channel.in_turn.is_linked()) return;
  channels_.push_back(channel);
  if (count_++ == 0 && tick_.count() != 0) timer_->start(tick_);
}

void Keepalive::remove(VerbsChannel& channel) noexcept {
  if (!channel.in_turn.is_linked()) return;
  channel.in_turn.unlink();
  due_ = std::min(due_, --count_);
  if (count_ == 0) timer_->stop();
}

void Keepalive::count_ticks() noexcept {
  due_ = std::min(due_ + earned_ / kTicksPerRound, count_);
  earned_ %= kTicksPerRound;
}

void Keepalive::probe_due() noexcept {
  for (; due_ != 0 && sender_.has_room_for_keepalive(); --due_) {
    VerbsChannel& channel = channels_.front();
    channels_.pop_front();
    channels_.push_back(channel);
    // A request in flight tests the peer as well as a probe would.
    if (!channel.messages.awaits_completion()) channel.probe();
  }
}

}  // namespace weft::verbs
