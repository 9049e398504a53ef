// Decides which of an endpoint's rings to read, and when the endpoint may sleep.
#pragma once

#include <boost/container/static_vector.hpp>

#include "pair_channel.hpp"
#include "sockets.hpp"

namespace weft::shm {

struct OnBell;
struct Rung;
struct Blocked;

/// A channel with what the Poller knows of it.
class PolledChannel : public PairChannel, public Hook<OnBell>, public Hook<Rung>, public Hook<Blocked> {
 protected:
  using PairChannel::PairChannel;
  ~PolledChannel() = default;

 private:
  friend class Poller;
  enum class Heat : std::uint8_t {
    /// Read when its bell rings.
    cold,
    /// Read in every poll. The sender does not ring.
    hot,
    /// The sender has been told to ring, but may have written a frame before it saw that.
    cooling,
  };

  Heat heat_ = Heat::cold;
  Control::Clock::time_point cold_at_;
  /// frames_received() when its present run of activity or idleness began.
  unsigned mark_ = 0;
  unsigned idle_rounds_ = 0;
  /// The Poller's ticket when that run began.
  std::uint64_t ticket_ = 0;
};

/// Belongs to the thread that calls the link, except where noted.
class Poller {
 public:
  Poller(const LinkContext& context, Doorbell doorbell);

  void add(PolledChannel& channel) noexcept;
  void remove(PolledChannel& channel) noexcept;
  /// The channel has said "full".
  void block(PolledChannel& channel) noexcept;

  void poll() noexcept {
    for (PolledChannel* channel : hot_) {
      if (channel->has_frame()) channel->receive(host_, kBatch);
    }
    if (--polls_left_ == 0 || doorbell_.rung()) [[unlikely]]
      poll_cold();
  }

  /// As Link::arm.
  [[nodiscard]] bool arm() noexcept;
  /// Makes the wait descriptor readable if the endpoint is armed. For any thread.
  void wake() const noexcept {
    doorbell_.fire([this] { wake_socket_.raise(); });
  }
  [[nodiscard]] const WakeSocket& wake_socket() const noexcept { return wake_socket_; }

 private:
  using Heat = PolledChannel::Heat;
  using Time = Control::Clock::time_point;

  void poll_cold() noexcept;
  void answer(std::size_t bell) noexcept;
  void serve(PolledChannel& channel) noexcept;
  void end_round() noexcept;
  void cool(PolledChannel& channel) noexcept;
  void drop_cooled() noexcept;
  bool await_room(PolledChannel& channel) noexcept;
  void wake_at(Time time) noexcept;

  LinkHost& host_;
  Doorbell doorbell_;
  /// Until poll_cold() is due although no bell rings.
  unsigned polls_left_ = kPollsPerRound;
  /// The hot and the cooling.
  boost::container::static_vector<PolledChannel*, kHotRings> hot_;

  /// What the round has left beyond polls_left_.
  unsigned polls_set_aside_ = 0;
  /// Rings to be read, in turn.
  List<PolledChannel, Rung> rung_;
  List<PolledChannel, Blocked> blocked_;
  std::uint64_t ticket_ = 0;
  std::size_t bells_in_use_ = 1;
  std::size_t swept_ = 0;
  Control& control_;
  WakeSocket wake_socket_;
  Time timer_due_;
  std::unique_ptr<Control::Timer> timer_;
  std::array<List<PolledChannel, OnBell>, kBells> on_bell_;
};

}  // namespace weft::shm
