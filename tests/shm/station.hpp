// The two kinds of endpoint in tests below the framework.
#pragma once

#include <deque>
#include <vector>

#include "doorbell.hpp"
#include "manual_control.hpp"
#include "segment.hpp"
#include "sockets.hpp"
#include "support/recording_host.hpp"

namespace weft::shm::test {

using weft::test::require;
using Frame = std::vector<std::byte>;

/// A frame whose bytes depend on `seed`, which is also its first word.
Frame make_frame(std::size_t size, std::uint64_t seed);

/// What a Station has heard of one channel.
struct Contact : weft::test::ChannelRecord {
  /// Sends the first `head_words` of `frame` as the head.
  [[nodiscard]] bool send(const Frame& frame, std::size_t head_words = 1,
                          Urgency urgency = Urgency::ordinary) const;
  /// Sends make_frame(size, 0), make_frame(size, 1) and so on until "full". Returns how many went.
  std::size_t fill(std::size_t size) const;
  /// Whether `frames` are the `count` that fill() sent.
  [[nodiscard]] bool got(std::size_t count, std::size_t size) const;

  std::deque<Frame> frames;
};

/// The real link under a host that records.
class Station final : public weft::test::RecordingHost<Contact> {
 public:
  explicit Station(Control& control, std::chrono::milliseconds peer_timeout = std::chrono::seconds(60));

  /// Polls until nothing more is reported.
  void poll();
  [[nodiscard]] bool woken(std::chrono::milliseconds wait = {}) const {
    return readable(link->wait_descriptor(), wait);
  }

  /// One letter for each call but on_transfer: accepted, ready, frame, closed.
  std::string calls;

 private:
  void on_recorded(Event event, const Contact&) noexcept override { calls += static_cast<char>(event); }
  void on_frame(Channel& channel, Bytes frame) noexcept override;
  void on_loan(Channel& channel, Bytes head, Loan& body) noexcept override;
  void on_transfer(Channel& channel, Transfer& transfer, int error) noexcept override;
};

/// Another process's endpoint, played by hand: it does only what the test tells it to, right or wrong.
class Puppet {
 public:
  explicit Puppet(Station& station);

  /// Calls the station's process, or takes its call.
  void dial();
  void pick_up();
  [[nodiscard]] Message hello() const;
  void say(const Message& message, const Descriptor* attachment = nullptr) const;
  /// Takes the next message, if there is one. A hello maps the station's segment.
  std::optional<Message> hear();
  /// Sets a channel up properly.
  Contact& connect(ManualControl& control);
  void die();

  /// Writes an entry with any label and second word, and rings no bell.
  void write(std::uint32_t label, std::uint64_t second_word = 0);
  /// Offers a loan from a thread that does not exist.
  void lend(const void* start, std::size_t size, Verdict verdict = Verdict::open);
  void ring_bell() const { station_doorbell().ring(station_slot_); }
  [[nodiscard]] Doorbell station_doorbell() const { return Doorbell(station_segment.front.data()); }
  [[nodiscard]] bool is_hot() const { return own_ring.ring().hot != 0; }

  const ProcessId process;
  Address address;
  Segment segment;
  Segment::OwnRing own_ring{segment};
  WakeSocket wake_socket;
  Descriptor listener;
  Descriptor socket;
  PeerSegment station_segment;

 private:
  Station& station_;
  Slot station_slot_ = 0;
  Position position_ = 0;
};

}  // namespace weft::shm::test
