#include "poller.hpp"

namespace weft::shm {

Poller::Poller(const LinkContext& context, Doorbell doorbell)
    : host_(context.host),
      doorbell_(doorbell),
      control_(context.control),
      timer_(control_.timer([this] { wake(); })) {}

void Poller::add(PolledChannel& channel) noexcept {
  const std::size_t bell = channel.slot() % kBells;
  on_bell_[bell].include(channel);
  bells_in_use_ = std::max(bells_in_use_, bell + 1);
  doorbell_.ring(channel.slot());  // it may have rung before we knew the channel
}

void Poller::remove(PolledChannel& channel) noexcept {
  List<PolledChannel, OnBell>::drop(channel);
  rung_.drop(channel);
  blocked_.drop(channel);
  hot_.erase(std::remove(hot_.begin(), hot_.end(), &channel), hot_.end());
}

void Poller::poll_cold() noexcept {
  polls_left_ += std::exchange(polls_set_aside_, 0);
  if (polls_left_ == 0) {
    polls_left_ = kPollsPerRound;
    end_round();
  }
  if (doorbell_.rung()) doorbell_.collect([this](std::size_t bell) { answer(bell); });

  List<PolledChannel, Rung> unfinished;
  for (unsigned served = 0; served < kColdRingsPerPoll && !rung_.empty(); ++served) {
    PolledChannel& channel = rung_.take_front();
    serve(channel);
    if (channel.heat_ == Heat::cold && !channel.stopped() && channel.has_frame()) unfinished.include(channel);
  }
  rung_.splice(rung_.end(), unfinished);
  // Brings the next poll back here, without one more test in every poll.
  if (!rung_.empty()) polls_set_aside_ = std::exchange(polls_left_, 1) - 1;
}

void Poller::answer(std::size_t bell) noexcept {
  for (PolledChannel& channel : on_bell_[bell]) rung_.include(channel);
}

void Poller::serve(PolledChannel& channel) noexcept {
  if (channel.heat_ == Heat::hot) return;
  if (std::exchange(channel.ticket_, ticket_) != ticket_) channel.mark_ = channel.frames_received();
  if (channel.heat_ == Heat::cold) channel.receive(host_, kBatch);

  // While a request for a wake-up stands, every sender must ring.
  if (channel.frames_received() - channel.mark_ < kFramesToTurnHot || doorbell_.armed()) return;
  if (channel.heat_ == Heat::cold) {
    if (hot_.size() == kHotRings) return;
    hot_.push_back(&channel);
  }
  channel.heat_ = Heat::hot;
  channel.set_hot(true);
}

void Poller::end_round() noexcept {
  for (PolledChannel* channel : hot_) {
    if (channel->heat_ != Heat::hot) continue;
    const bool idle = std::exchange(channel->mark_, channel->frames_received()) == channel->frames_received();
    channel->idle_rounds_ = idle ? channel->idle_rounds_ + 1 : 0;
    // One hot ring costs next to nothing, and is the likeliest to be used next.
    if (channel->idle_rounds_ >= kIdleRoundsToCool && hot_.size() > 1) cool(*channel);
  }
  drop_cooled();
  // Finds a frame whose bell never rang, as when its sender was stopped before it got our hello.
  swept_ = (swept_ + 1) % bells_in_use_;
  answer(swept_);
}

void Poller::cool(PolledChannel& channel) noexcept {
  channel.set_hot(false);
  channel.heat_ = Heat::cooling;
  channel.cold_at_ = control_.now() + kSettleTime;
  channel.mark_ = channel.frames_received();
  channel.idle_rounds_ = 0;
}

void Poller::drop_cooled() noexcept {
  for (auto next = hot_.begin(); next != hot_.end();) {
    PolledChannel& channel = **next;
    if (channel.heat_ == Heat::cooling && control_.now() >= channel.cold_at_ && !channel.has_frame()) {
      channel.heat_ = Heat::cold;
      next = hot_.erase(next);
    } else {
      ++next;
    }
  }
}

bool Poller::arm() noexcept {
  wake_socket_.clear();
  doorbell_.arm(++ticket_);

  bool work = !rung_.empty();
  drop_cooled();
  for (PolledChannel* channel : hot_) {
    if (channel->heat_ == Heat::hot) cool(*channel);
    work = work || channel->has_frame();
  }
  Time last_cold;
  for (const PolledChannel* channel : hot_) last_cold = std::max(last_cold, channel->cold_at_);
  wake_at(last_cold);

  for (auto next = blocked_.begin(); next != blocked_.end();) {
    PolledChannel& channel = *next++;
    if (await_room(channel)) continue;
    blocked_.drop(channel);
    channel.forget_refusal();
    work = true;
  }
  return !work && !doorbell_.rung();
}

void Poller::block(PolledChannel& channel) noexcept {
  if (!blocked_.holds(channel)) {
    channel.mark_refusal();
    blocked_.include(channel);
  }
  // Another thread may be asleep on the descriptor already. The refusal is remembered even so, because this
  // thread's own arm() would clear that wake-up.
  if (doorbell_.armed() && !await_room(channel)) wake();
}

/// Returns false if there may be room now.
bool Poller::await_room(PolledChannel& channel) noexcept {
  if (channel.may_have_room()) return false;
  if (channel.request_room()) wake_at(control_.now() + kSettleTime);
  return !channel.may_have_room();
}

void Poller::wake_at(Time time) noexcept {
  if (time <= timer_due_) return;
  timer_due_ = time;
  timer_->start(time - control_.now());
}

}  // namespace weft::shm
