// Matching with deep queues.
#pragma once

#include <numeric>
#include <vector>

#include "cases/messages.hpp"

namespace weft::bench {

/// The entries that fill a queue. Each carries its own number, and all are received and checked in the end.
template <Transport T>
class Backlog {
 public:
  Backlog(T& transport, const Case& chosen)
      : transport_(transport), kind_(chosen.kind), receives_(chosen.count), received_(chosen.count) {}

  [[nodiscard]] Envelope envelope(std::uint32_t entry) const {
    if (kind_ == Kind::kWildcard || kind_ == Kind::kMasks) return {.communicator = 1};
    return {.tag = kFirstFreeTag + entry};
  }

  /// Blocking, which relies on 8 B being sent eagerly. Open MPI takes minutes over 100,000 pending sends.
  void send(std::uint32_t entry) {
    const std::uint64_t number = entry + 1;
    transport_.send(&number, sizeof number, envelope(entry));
  }
  void start_receive(std::uint32_t entry) {
    Envelope wanted = envelope(entry);
    if (kind_ == Kind::kMasks) wanted.ignored_tag_bits = entry + 1;
    if (kind_ == Kind::kWildcard) {
      wanted.ignored_tag_bits = Envelope::kAnyTag;
      wanted.any_source = true;
    }
    transport_.start_receive(receives_[entry], &received_[entry], sizeof received_[entry], wanted);
  }
  void wait_for_receive(std::uint32_t entry) { transport_.wait(receives_[entry]); }

  void send_all() {
    for (std::uint32_t entry = 0; entry < receives_.size(); ++entry) send(entry);
  }
  void start_all_receives() {
    for (std::uint32_t entry = 0; entry < receives_.size(); ++entry) start_receive(entry);
  }
  void finish_all_receives() {
    transport_.wait_all(receives_);
    for (std::uint32_t entry = 0; entry < receives_.size(); ++entry) verify(entry, entry + 1);
  }
  /// One at a time, since a provider may limit posted receives although each would match at once.
  void receive_all() {
    for (std::uint32_t entry = 0; entry < receives_.size(); ++entry) {
      start_receive(entry);
      wait_for_receive(entry);
      verify(entry, entry + 1);
    }
  }

  /// Checks what the entry last received, and forgets it.
  void verify(std::uint32_t entry, std::uint64_t expected) {
    require(std::exchange(received_[entry], 0) == expected, "a message reached the wrong receive");
  }

 private:
  T& transport_;
  Kind kind_;
  std::vector<typename T::Request> receives_;
  std::vector<std::uint64_t> received_;
};

/// Calls `measure` while both processes hold the backlog as posted receives.
template <Transport T, typename Measure>
void with_posted(Session& session, Backlog<T>& backlog, Measure measure) {
  backlog.start_all_receives();
  session.barrier();
  measure();
  backlog.send_all();
  backlog.finish_all_receives();
}

template <Transport T>
void latency_behind_unexpected(Session& session, T& transport, Backlog<T>& backlog) {
  // Messages keep their order, so the first round trip, which is not timed, proves that all have arrived.
  backlog.send_all();
  latency(session, transport, 8);
  backlog.receive_all();
}

/// Each message matches a random one of the posted receives, which is then posted again.
template <Transport T>
void latency_in_random_order(Session& session, T& transport, Backlog<T>& backlog, std::size_t depth) {
  Random random;
  std::uint64_t serial = 0;
  std::uint32_t entry = 0;
  const auto send = [&] { transport.send(&serial, sizeof serial, backlog.envelope(entry)); };
  // Both sides post again after they have sent, as the receive of an ordinary ping-pong is.
  const auto run = [&](std::size_t steps) {
    const Stopwatch watch;
    for (std::size_t step = 0; step < steps; ++step) {
      const std::uint32_t previous = std::exchange(entry, random.below(depth));
      ++serial;
      if (session.leads()) {
        send();
        if (step != 0) backlog.start_receive(previous);
        backlog.wait_for_receive(entry);
      } else {
        backlog.wait_for_receive(entry);
        send();
        if (step + 1 != steps) backlog.start_receive(entry);
      }
    }
    const Duration elapsed = watch.elapsed();
    backlog.verify(entry, serial);
    backlog.start_receive(entry);
    return elapsed;
  };
  session.measure({.operations = 2, .run = run});
}

/// Times one receive of a random one of the unexpected messages. The follower replaces them off the clock.
template <Transport T>
void receive_in_random_order(Session& session, T& transport, Backlog<T>& backlog, std::size_t depth) {
  Random random;
  std::vector<std::uint32_t> entries(depth);
  std::iota(entries.begin(), entries.end(), 0);
  const std::span drawn(entries.data(), kWindow);

  const auto take = [&] {
    await_signal(transport);
    const Stopwatch watch;
    for (const auto entry : drawn) {
      backlog.start_receive(entry);
      backlog.wait_for_receive(entry);
    }
    const Duration elapsed = watch.elapsed();
    for (const auto entry : drawn) backlog.verify(entry, entry + 1);
    send_signal(transport);
    return elapsed;
  };
  const auto replace = [&] {
    send_signal(transport);
    await_signal(transport);
    for (const auto entry : drawn) backlog.send(entry);
    return Duration{};
  };
  const auto step = [&] {
    for (std::size_t i = 0; i < kWindow; ++i) std::swap(entries[i], entries[i + random.below(depth - i)]);
    return session.leads() ? take() : replace();
  };

  if (!session.leads()) backlog.send_all();
  session.measure({.operations = kWindow, .run = add_up(step)});
  if (session.leads()) backlog.receive_all();
}

/// Returns false if the case is not one of this file's.
template <Transport T>
bool run_queue_case(Session& session, T& transport, const Case& chosen) {
  Backlog<T> backlog(transport, chosen);
  switch (chosen.kind) {
    case Kind::kPosted:
    case Kind::kWildcard:
    case Kind::kMasks:
      with_posted(session, backlog, [&] { latency(session, transport, 8); });
      return true;
    case Kind::kPostedRandom:
      with_posted(session, backlog,
                  [&] { latency_in_random_order(session, transport, backlog, chosen.count); });
      return true;
    case Kind::kUnexpected:
      latency_behind_unexpected(session, transport, backlog);
      return true;
    case Kind::kUnexpectedRandom:
      receive_in_random_order(session, transport, backlog, chosen.count);
      return true;
    default:
      return false;
  }
}

}  // namespace weft::bench
