#include "channel_table.hpp"

#include <rdma/fi_errno.h>

#include <cstdio>

#include "base/text.hpp"

namespace weft::shm {
namespace {

using Kind = Message::Kind;

constexpr Ending kClosed{FI_ECONNRESET, "closed the channel", true};
constexpr Ending kGone{FI_ECONNRESET, "has closed that endpoint, or never had it"};
constexpr Ending kRefused{FI_ECONNREFUSED, "could not set the channel up; its log says why", true};
constexpr Ending kUnanswered{FI_ETIMEDOUT, "did not answer within the peer timeout", true};
constexpr const char* kUnusable = "passed shared memory that could not be mapped";

/// Enough for a ring full of the heaviest frames.
constexpr unsigned kWholeRing = kRingBytes / kLine * kPoolFrameWeight;

}  // namespace

ChannelTable::Entry::Entry(ChannelTable& owning, const Hub::Route& way, const Address& address,
                           Hub::Letter last_letter)
    : PolledChannel(owning.segment_, owning.pool_, owning.loan_rules_),
      table(owning),
      route(way),
      peer(address),
      farewell(std::move(last_letter)) {}

void ChannelTable::Entry::on_stopped(Ending why) noexcept {
  const std::lock_guard guard(table.context_.control);
  ending = why;  // it outranks a closure by the peer, since frames may now be left undelivered
  table.announce(*this);
}

void ChannelTable::Entry::wake_peer() noexcept try {
  if (send_wake_up(table.hub_.wake_sender(), peer_wake_id)) return;
  const std::lock_guard guard(table.context_.control);
  route.post(Hub::Letter({.kind = Kind::wake, .from = table.self_.id, .to = peer.id}));
} catch (const std::exception& error) {
  warn("shm: waking a local peer: {}", error.what());
}

ChannelTable::ChannelTable(const LinkContext& context, Hub& hub, Segment& segment, Poller& poller)
    : context_(context),
      hub_(hub),
      segment_(segment),
      poller_(poller),
      pool_(segment.data() + kPoolOffset),
      expiry_timer_(context.control.timer([this] { expire(); })) {}

ChannelTable::~ChannelTable() {
  hub_.remove(self_.id);
  for (const auto& [id, entry] : entries_) {
    if (entry->finished) continue;
    entry->farewell.message().kind = Kind::gone;
    entry->route.post(std::move(entry->farewell));
  }
}

void ChannelTable::start(const Address& self) {
  const std::lock_guard guard(context_.control);
  self_ = self;
  hub_.add(self.id, *this);
}

template <typename Predicate>
ChannelTable::Entry* ChannelTable::find(const Hub::Route& route, EndpointId peer, Predicate wanted) noexcept {
  for (auto [next, last] = entries_.equal_range(peer); next != last; ++next) {
    if (next->second->route == route && wanted(*next->second)) return next->second.get();
  }
  return nullptr;
}

Channel& ChannelTable::connect(const Address& peer) {
  const std::lock_guard guard(context_.control);
  const Hub::Route route = hub_.reach(LocalAddress::of(peer));
  // The peer may have been first, with a channel that the host has not been told of yet.
  Entry* entry = find(route, peer.id, [](const Entry& candidate) {
    return !candidate.requested && !candidate.is_open() && !candidate.finished;
  });
  if (entry == nullptr) entry = &add(route, peer);
  entry->requested = true;

  if (const Ending death = route.death(); death.error != 0) {
    end(*entry, death, true);
  } else if (!entry->answered && context_.peer_timeout.count() != 0) {
    entry->deadline = context_.control.now() + context_.peer_timeout;
    if (!std::exchange(expiry_due_, true)) expiry_timer_->start(context_.peer_timeout);
  }
  return *entry;
}

ChannelTable::Entry& ChannelTable::add(const Hub::Route& route, const Address& peer) {
  Hub::Letter hello({Kind::hello, 0, self_.id, peer.id, poller_.wake_socket().id(), self_}, segment_.file());
  Hub::Letter farewell({.kind = Kind::goodbye, .from = self_.id, .to = peer.id});
  // All that can fail comes before the entry takes a slot.
  Entries staged;
  std::unique_ptr<Entry>& place = staged.emplace(peer.id, nullptr)->second;
  place = std::make_unique<Entry>(*this, route, peer, std::move(farewell));
  Entry& entry = *place;
  entries_.merge(staged);

  hello.message().slot = entry.farewell.message().slot = entry.slot();
  entry.hello_number = route.post(std::move(hello));
  return entry;
}

void ChannelTable::on_message(const Hub::Route& route, const Message& message, int segment) {
  switch (message.kind) {
    case Kind::hello:
      return on_hello(route, message, segment);
    case Kind::refusal:
      if (Entry* entry = find(route, message.from, [](const Entry& next) { return !next.answered; })) {
        end(*entry, kRefused, true);
      }
      return;
    case Kind::goodbye:
      if (Entry* entry = find(route, message.from, [&](const Entry& next) {
            return next.answered && !next.released && next.peer_slot == message.slot;
          })) {
        end(*entry, kClosed, true);
      }
      return;
    case Kind::gone:
      while (Entry* entry = find(route, message.from, [](const Entry& next) { return !next.released; })) {
        end(*entry, kGone, true);
      }
      return;
    case Kind::wake:
      return poller_.wake_socket().raise();
  }
}

void ChannelTable::on_hello(const Hub::Route& route, const Message& hello, int segment) {
  // A peer has one channel at a time, so it has given up any earlier one.
  while (Entry* earlier = find(route, hello.from,
                               [](const Entry& next) { return next.answered && next.ending.error == 0; })) {
    end(*earlier, kClosed, false);
  }

  Entry* entry = find(route, hello.from, [](const Entry& next) { return !next.answered; });
  try {
    if (entry == nullptr || entry->ending.error == 0) {
      PeerSegment peer(segment, hello.slot);
      if (entry == nullptr) entry = &add(route, hello.address);
      entry->peer_wake_id = hello.wake_id;
      entry->attach(std::move(peer), hello.slot, route.pid());
      entry->attached = true;
      announce(*entry);
    }
  } catch (const Error& error) {
    warn("shm: no channel with local process {}: {}", route.pid(), error.what());
    if (entry == nullptr) {
      route.post(Hub::Letter({.kind = Kind::refusal, .from = self_.id, .to = hello.from}));
      return;
    }
    end(*entry, {error.code(), kUnusable}, false);
  }
  entry->answered = true;
  entry->peer_slot = hello.slot;
}

void ChannelTable::on_failure(const Hub::Route& route, Ending ending) noexcept {
  for (const auto& [id, entry] : entries_) {
    if (entry->route == route) end(*entry, ending, route.death().error != 0);
  }
}

void ChannelTable::expire() noexcept {
  constexpr auto kNever = Control::Clock::time_point::max();
  const auto now = context_.control.now();
  auto next = kNever;
  for (const auto& [id, entry] : entries_) {
    if (entry->answered || entry->ending.error != 0) continue;
    if (entry->deadline <= now) {
      end(*entry, kUnanswered, false);
    } else {
      next = std::min(next, entry->deadline);
    }
  }
  expiry_due_ = next != kNever;
  if (expiry_due_) expiry_timer_->start(next - now);
}

void ChannelTable::end(Entry& entry, Ending ending, bool released) noexcept {
  if (entry.ending.error == 0) entry.ending = ending;
  if (released) entry.answered = entry.released = true;
  announce(entry);
}

void ChannelTable::announce(Entry& entry) noexcept {
  news_.include(entry);
  has_news_.store(true);
  poller_.wake();
}

bool ChannelTable::drained() noexcept {
  const std::lock_guard guard(context_.control);
  return std::ranges::all_of(entries_, [](const Entries::value_type& item) {
    const Entry& entry = *item.second;
    return !entry.has_sent() || entry.ending.error != 0 || entry.route.has_left(entry.hello_number);
  });
}

void ChannelTable::report() noexcept {
  std::unique_lock lock(context_.control);
  for (unsigned count = 0; count < kNewsPerPoll && !news_.empty(); ++count) report(news_.take_front(), lock);
  has_news_.store(!news_.empty());
}

void ChannelTable::report(Entry& entry, std::unique_lock<Control>& lock) noexcept {
  if (entry.attached && !entry.is_open() && !entry.stopped()) {
    const bool requested = entry.requested;
    lock.unlock();
    entry.open();
    poller_.add(entry);
    requested ? context_.host.on_ready(entry) : context_.host.on_accepted(entry, entry.peer);
    lock.lock();
  }

  if (entry.ending.error != 0 && !entry.finished) {
    lock.unlock();
    if (entry.is_open()) entry.receive(context_.host, kWholeRing);
    entry.stop();
    poller_.remove(entry);
    entry.detach();

    lock.lock();
    entry.finished = true;
    entry.route.post(std::move(entry.farewell));
    const Ending ending = entry.ending;
    const pid_t pid = entry.route.pid();
    lock.unlock();
    report_closure(entry, ending, pid);
    lock.lock();
  }

  if (entry.finished && entry.released) erase(entry);
}

void ChannelTable::report_closure(Entry& entry, Ending ending, pid_t pid) noexcept {
  std::array<char, 128> cause{};
  if (pid == 0) {
    std::snprintf(cause.data(), cause.size(), "shm: a local process %s", ending.cause);
  } else {
    std::snprintf(cause.data(), cause.size(), "shm: local process %d %s", pid, ending.cause);
  }
  context_.host.on_closed(entry, {ending.error, cause.data(), ending.passing && entry.all_consumed()});
}

void ChannelTable::erase(Entry& entry) noexcept {
  entry.recycle_ring();
  auto place = entries_.lower_bound(entry.peer.id);
  while (place->second.get() != &entry) ++place;
  entries_.erase(place);
}

}  // namespace weft::shm
