// Over TCP a message costs a system call of some microseconds, so the later frames of a burst share one.
//
// A bundle leaves when it is full or the provider is next driven. A timer sends it if the caller goes away.
#include "exchange.hpp"

namespace weft::core {
namespace {

using namespace std::chrono_literals;

/// So many frames after each drive leave at once, but only one if that drive interrupted a burst.
constexpr unsigned kLoneFrames = 4;
/// Putting off so near a timer takes a tenth of a stream's time. So the wait grows a little each time that
/// the caller comes back before it is over, and starts again when the caller does not.
constexpr Control::Clock::duration kFirstWait = 200us;
constexpr Control::Clock::duration kLongestWait = 2ms;
constexpr Control::Clock::duration kWaitStep = 25us;
/// Bundling this much saves about as much time as kFirstWait loses.
constexpr int kWorthTheWait = 32;
constexpr unsigned kPauseFrames = 4096;
/// A receiver has a buffer for each channel, which takes up as much memory as its largest message did. So
/// bundles shrink as the job grows.
constexpr std::size_t kBundleMemory = std::size_t{8} << 20;
constexpr std::size_t kLeastRoom = std::size_t{64} << 10;

}  // namespace

[[gnu::flatten]] bool Exchange::send(Conversation& channel, Head head, Bytes body, Urgency urgency) noexcept {
  std::unique_lock guard(domain_.mutex);
  stir();
  const Bundled bundled =
      (answers_reads_ ? may_bundle(channel) : urgency != Urgency::reply && in_burst(channel))
          ? bundle(channel, head, body)
          : Bundled::no;
  if (bundled == Bundled::no)
    return inject(channel, head, body, urgency) || accept(channel, head, body, urgency);
  if (bundled == Bundled::yes || answers_reads_) return true;

  // Putting the timer off costs far less than waking the control thread for nothing. It is right unless an
  // older bundle is open.
  const Control::Clock::time_point now = control_.now();
  const Control::Clock::duration wait = std::min(kFirstWait + punctual_rounds_ * kWaitStep, kLongestWait);
  if (bundles_due_ - now < wait / 2 &&
      (bundles_due_ == Control::Clock::time_point{} || &open_bundles_.front() == channel.bundle)) {
    bundles_due_ = now + wait;
    if (wait != kLongestWait) ++punctual_rounds_;
    guard.unlock();
    bundle_timer_->start(wait);
  }
  return true;
}

bool Exchange::may_bundle(const Conversation& channel) const noexcept {
  return domain_.choice.over_tcp && channel.state == State::open;
}

bool Exchange::in_burst(Conversation& channel) const noexcept {
  if (!may_bundle(channel)) return false;
  if (std::exchange(channel.burst_drive, drives_) != drives_)
    channel.lone_frames = channel.bursting ? 1 : kLoneFrames;
  channel.bursting = channel.lone_frames == 0;
  channel.lone_frames -= channel.bursting ? 0 : 1;
  return channel.bursting;
}

[[gnu::noinline]] Exchange::Bundled Exchange::bundle(Conversation& channel, Head head, Bytes body) noexcept {
  const wire::Length length = head.size_bytes() + body.size();
  const std::size_t size = wire::bundled_size(length);
  const std::size_t room = std::min(domain_.choice.capacity - sizeof(wire::Header),
                                    std::max(kBundleMemory / open_channels_, kLeastRoom));
  if (2 * size > room) return Bundled::no;
  if (bundling_pause_ != 0) {
    --bundling_pause_;
    return Bundled::no;
  }

  Buffer* buffer = channel.bundle;
  const bool joins = buffer != nullptr && buffer->payload_size + size <= room &&
                     channel.outflow.spend_more(buffer->payload_size, buffer->payload_size + size);
  if (joins) {
    buffer->payload_size += size;
  } else {
    seal(channel);
    buffer = begin_message(channel, size, room, Urgency::ordinary);
    if (buffer == nullptr) return Bundled::no;
    buffer->bundled = true;
    channel.bundle = buffer;
    open_bundles_.push_back(*buffer);
  }
  std::byte* const end = buffer->message + sizeof(wire::Header) + buffer->payload_size;
  // The padding must not show the peer what the buffer held before.
  std::memset(end - sizeof length, 0, sizeof length);
  std::memcpy(end - size, &length, sizeof length);
  wire::write_frame(end - size + sizeof length, head, body);
  bundled_cost_ = std::min(bundled_cost_ + cost_of(size), kWorthTheWait);
  if (buffer->payload_size + size > room) seal(channel);
  return joins || channel.bundle == nullptr ? Bundled::yes : Bundled::in_a_new_one;
}

void Exchange::seal(Conversation& channel) noexcept {
  Buffer* const buffer = std::exchange(channel.bundle, nullptr);
  if (buffer == nullptr) return;
  buffer->unlink();
  submit(*buffer);
}

void Exchange::seal_all() noexcept {
  while (!open_bundles_.empty()) seal(*open_bundles_.front().channel);
}

void Exchange::on_bundles_due() noexcept {
  const std::lock_guard guard(domain_.mutex);
  // The caller has just put the timer off, too late to stop this call.
  if (control_.now() < bundles_due_) return;
  if (!open_bundles_.empty() && !answers_reads_) {
    punctual_rounds_ = 0;
    // A caller that sends a little and then computes loses more than it gains.
    if (bundled_cost_ < kWorthTheWait) bundling_pause_ = kPauseFrames;
  }
  seal_all();
  bundles_due_ = {};
  bundled_cost_ = 0;
}

}  // namespace weft::core
