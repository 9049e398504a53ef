// Making channels, driving the provider, and reporting to the framework.
#include "exchange.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "base/process.hpp"
#include "base/text.hpp"

namespace weft::core {
namespace {

using namespace std::chrono_literals;

/// Some milliseconds of spinning: far longer than an answer takes.
constexpr unsigned kQuietPollsUntilIdle = 8192;
constexpr auto kLongestFarewell = 2s;

}  // namespace

bool Conversation::send(Head head, Bytes body, Urgency urgency) noexcept {
  return exchange.send(*this, head, body, urgency);
}
bool Conversation::start(Transfer& transfer) noexcept { return exchange.start(*this, transfer); }
void Conversation::close() noexcept { exchange.close(*this); }

Exchange::Exchange(Domain& domain, const LinkContext& context)
    : domain_(domain),
      host_(context.host),
      control_(context.control),
      timeout_(context.peer_timeout),
      sweep_period_(timeout_ == 0ms ? 250ms : std::clamp(timeout_ / 8, 1ms, 250ms)),
      bundle_timer_(control_.timer([this] { on_bundles_due(); })),
      port_(domain) {}

Exchange::~Exchange() {
  seal_all();
  for (auto& [token, channel] : channels_) {
    if (channel.state != State::open) continue;
    channel.owe(wire::Kind::gone);
    flush(channel);
  }
  // Some providers send only when they are driven.
  const Control::Clock::time_point limit = control_.now() + kLongestFarewell;
  while (take_completions(Frames::copied) && control_.now() < limit) continue;
  discard(reports_);
}

Conversation& Exchange::make_channel(const Address& peer, std::uint64_t token) {
  // A socket address begins with its family, and the provider takes only its own.
  if (domain_.choice.over_tcp &&
      std::memcmp(peer.network.data(), port_.name().data(), sizeof(sa_family_t)) != 0) {
    refuse(FI_EADDRNOTAVAIL, "the peer's address is not of the family of ours, {}; see {} and {}",
           port_.describe(port_.name()), kProviderSetting.variable(), kInterfaceSetting.variable());
  }
  const Port::Route route = port_.add_route(peer.network);
  try {
    Conversation& channel = channels_.try_emplace(token, *this, peer, token, ++last_serial_).first->second;
    by_peer_.emplace(peer.id, &channel);
    channel.route = route;
    channel.max_body = domain_.choice.max_body;
    stir();
    return channel;
  } catch (...) {
    channels_.erase(token);
    port_.drop_route(route);
    throw;
  }
}

Channel& Exchange::connect(const Address& peer) {
  const std::lock_guard guard(domain_.mutex);
  Conversation& channel = make_channel(peer, random_id());
  channel.vigil.repeats_hello = domain_.choice.over_tcp && channel.route->second.users > 1;
  channel.owe(wire::Kind::hello);
  flush(channel);
  return channel;
}

void Exchange::stir() noexcept {
  quiet_polls_ = 0;
  pace_.store(Pace::busy, std::memory_order_relaxed);
}

bool Exchange::dispatch(std::span<const Completion> completions, Frames frames) noexcept {
  const bool any = !completions.empty() || (frames != Frames::put_off && !put_off_.empty());
  while (frames != Frames::put_off && !put_off_.empty()) {
    auto& buffer = static_cast<Buffer&>(pop(put_off_));
    on_received(buffer, buffer.payload_size, frames);
  }
  for (const Completion& completion : completions) {
    Operation* const operation = completion.operation;
    if (operation == nullptr) continue;
    if (operation->role == Item::Role::send) {
      on_sent(static_cast<Buffer&>(*operation), completion.error);
    } else if (operation->role == Item::Role::read) {
      on_read(static_cast<Read&>(*operation), completion.error);
    } else if (frames == Frames::put_off) {
      static_cast<Buffer&>(*operation).payload_size = completion.size;
      put_off_.push_back(*operation);
    } else {
      on_received(static_cast<Buffer&>(*operation), completion.size, frames);
    }
  }
  return any;
}

bool Exchange::take_completions(Frames frames) noexcept { return dispatch(port_.poll(), frames); }

bool Exchange::drive() noexcept { return finish_drive(begin_drive(), Frames::copied); }

// Inlined for the same reason as Port::poll().
[[gnu::always_inline]] inline std::span<const Completion> Exchange::begin_drive() noexcept {
  ++drives_;
  if (!open_bundles_.empty()) seal_all();
  return port_.poll();
}

bool Exchange::finish_drive(std::span<const Completion> completions, Frames frames) noexcept {
  bool eventful = dispatch(completions, ending_.empty() ? frames : Frames::copied);
  if (!blocked_.empty()) retry_blocked();
  // Taking a closing channel's last frames from the provider needs the receive buffers.
  if (!ending_.empty() && lent_ == 0) {
    finish_endings();
    eventful = true;
  }
  if (eventful && !channels_.empty()) {
    news_ = true;
    stir();
  }
  return eventful;
}

void Exchange::poll() noexcept {
  std::unique_lock guard(domain_.mutex);
  if (pace() == Pace::busy) polled_ = true;
  const std::span<const Completion> completions = begin_drive();
  if (reports_.empty() && put_off_.empty() && blocked_.empty() && ending_.empty()) {
    news_ = false;
    if (completions.empty() && ++quiet_polls_ < kQuietPollsUntilIdle) return;
    if (const Bytes frame = completions.size() == 1 ? take_short_frame(completions[0]) : Bytes();
        !frame.empty()) {
      Conversation& channel = *last_heard_;
      guard.unlock();
      return host_.on_frame(channel, frame);
    }
  }
  finish_poll(completions, std::move(guard));
}

[[gnu::always_inline]] inline Bytes Exchange::take_short_frame(const Completion& completion) noexcept {
  if (completion.operation == nullptr || completion.operation->role != Item::Role::receive ||
      last_heard_ == nullptr)
    return {};
  auto& buffer = static_cast<Buffer&>(*completion.operation);
  Conversation& channel = *last_heard_;
  const std::optional<wire::Message> message = wire::parse({buffer.message, completion.size});
  if (!message || message->kind() != wire::Kind::frame || message->header.token != channel.token) return {};
  const std::size_t size = message->payload.size();
  if (size > short_frame_.size() || channel.state != State::open || channel.inflow.has_gap() ||
      message->header.sequence != channel.inflow.expected() || !channel.hear(message->header) ||
      !channel.inflow.charge(size)) {
    return {};
  }
  channel.inflow.advance();
  copy_short(short_frame_.data(), message->payload.data(), size);
  port_.recycle(buffer);
  return_credit(channel, size);
  stir();
  return {short_frame_.data(), size};
}

[[gnu::noinline]] void Exchange::finish_poll(std::span<const Completion> completions,
                                             std::unique_lock<std::mutex> guard) noexcept {
  // A read takes the provider's time at both ends, with no completion meanwhile.
  if (!finish_drive(completions, Frames::lent) && reports_.empty() &&
      ++quiet_polls_ >= kQuietPollsUntilIdle && !domain_.serves_reads() && !port_.has_reads()) {
    pace_.store(channels_.empty() ? Pace::no_channels : Pace::idle, std::memory_order_relaxed);
  }
  news_ = false;
  if (reports_.empty()) return;

  // What is queued is bounded by the channels' credit.
  Items batch;
  batch.swap(reports_);
  answers_reads_ = std::any_of(batch.begin(), batch.end(), [](const Item& item) {
    return item.role == Item::Role::read && static_cast<const Read&>(item).followers != 0;
  });
  guard.unlock();
  for (Item& item : batch) report(item);
  guard.lock();
  if (std::exchange(answers_reads_, false)) seal_all();
  while (!batch.empty()) retire(pop(batch));
}

void Exchange::report_frames(Item& item) noexcept {
  Conversation& channel = *item.channel;
  Bytes rest = item.frame;
  while (!rest.empty() && !channel.given_up) {
    host_.on_frame(channel, item.bundled ? wire::unbundle(rest) : std::exchange(rest, {}));
  }
  if (!rest.empty()) item.frame = {};
}

void Exchange::report(Item& item) noexcept {
  Conversation& channel = *item.channel;
  switch (item.role) {
    case Item::Role::receive:
    case Item::Role::copy:
      report_frames(item);
      break;
    case Item::Role::read:
      host_.on_transfer(channel, static_cast<Read&>(item).transfer, static_cast<Read&>(item).error);
      break;
    case Item::Role::accepted:
      host_.on_accepted(channel, channel.peer);
      break;
    case Item::Role::ready:
      if (!channel.given_up) host_.on_ready(channel);
      break;
    case Item::Role::closed:
      host_.on_closed(channel, channel.closure);
      break;
    case Item::Role::send:
      break;
  }
}

inline void Exchange::return_credit(Conversation& channel, std::size_t frame_size) noexcept {
  channel.inflow.consume(frame_size);
  if (channel.inflow.owes_credit() && channel.live()) [[unlikely]] {
    channel.owe(wire::Kind::status);
    flush(channel);
  }
}

void Exchange::retire(Item& item) noexcept {
  Conversation& channel = *item.channel;
  // A frame that was dropped earns no credit, because credit tells the peer what was delivered.
  if (!item.frame.empty()) return_credit(channel, item.frame.size());
  if (item.role == Item::Role::receive) {
    --lent_;
    port_.recycle(static_cast<Buffer&>(item));
  } else if (item.role == Item::Role::copy) {
    delete &static_cast<Copy&>(item);
  } else if (item.role == Item::Role::read) {
    delete &static_cast<Read&>(item);
  } else if (item.role == Item::Role::closed) {
    channel.state = State::forgotten;
  }
}

bool Exchange::drained() noexcept {
  // A completed send may still be in a socket that closing would reset, so only the peer's word counts.
  const std::lock_guard guard(domain_.mutex);
  seal_all();
  bool all_arrived = true;
  for (auto& [token, channel] : channels_) {
    if (!channel.live() || channel.outflow.all_arrived()) continue;
    all_arrived = false;
    if (channel.state == State::open && channel.unsent.empty() &&
        !std::exchange(channel.vigil.draining, true)) {
      channel.owe(wire::Kind::ping);
      flush(channel);
      stir();
    }
  }
  return all_arrived;
}

}  // namespace weft::core
