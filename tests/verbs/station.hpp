// The two kinds of endpoint in tests below the framework.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "fake_verbs.hpp"
#include "shm/manual_control.hpp"
#include "support/recording_host.hpp"
#include "verbs/mailbox.hpp"
#include "verbs/queues.hpp"

namespace weft::verbs::test {

using namespace std::chrono_literals;
using shm::test::ManualControl;
using shm::test::readable;
using weft::test::require;

inline constexpr std::chrono::milliseconds kTimeout = 60s;
/// Too large to go inline.
inline constexpr std::size_t kBuffered = 1000;

/// What a Station knows of one channel. Frames are numbered, and each is checked as it arrives.
struct Contact : weft::test::ChannelRecord {
  [[nodiscard]] bool send(std::size_t body_size = 8, Urgency urgency = Urgency::ordinary);
  /// Sends until "full", and returns how many went.
  std::size_t fill(std::size_t body_size = 8);
  [[nodiscard]] bool start(Transfer& transfer);

  bool given_up = false;
  std::size_t sent = 0;
  std::size_t received = 0;
  std::size_t transfers = 0;
};

/// The real link under a host that records.
class Station final : public weft::test::RecordingHost<Contact> {
 public:
  explicit Station(Control& control, std::chrono::milliseconds peer_timeout = kTimeout);

  using RecordingHost::connect;
  Contact& connect(const Station& peer) { return connect(peer.address); }
  /// Polls until the link has nothing more to do. Returns false if it had nothing at all.
  bool poll();
  /// No peer hears of it.
  void kill();
  [[nodiscard]] Contact& latest() { return contacts.back(); }
  [[nodiscard]] std::unique_ptr<Registration> enroll(std::span<std::uint8_t> bytes, Access access,
                                                     Purpose purpose) const;

  /// For fake::cut_off.
  const int node;
  std::map<const Transfer*, int> outcomes;
  /// A test sets this to keep its rig from polling.
  bool computing = false;

 private:
  void on_recorded(Event event, const Contact& contact) noexcept override;
  void on_frame(Channel& channel, Bytes frame) noexcept override;
  void on_transfer(Channel& channel, Transfer& transfer, int error) noexcept override;

  std::set<EndpointId> ready_peers_;
};

/// Any number of endpoints behind one mailbox, played by hand: they do what the test says, right or wrong.
class Puppets {
 public:
  explicit Puppets(Control& control);

  [[nodiscard]] Address address(EndpointId id) const;
  /// From the first connection of puppet `id`.
  [[nodiscard]] Letter letter(Letter::Kind kind, EndpointId id, const Station& to) const;
  void send(const Station& to, const Letter& letter) { mailbox_.send(Route::of(to.address), letter); }
  [[nodiscard]] PairHandle new_pair() const {
    return queues_.create_pair(PairRole::messages, port_, nullptr);
  }
  /// Connects to the pair that `letter` offers. Ours starts at sequence number 0.
  void connect(ibv_qp* pair, const Letter& letter) const;

  std::function<void(const Letter&)> on_letter = [](const Letter&) {};

 private:
  Port port_;
  std::shared_ptr<Device> device_;
  Plan plan_;
  Queues queues_;
  Mailbox mailbox_;
};

}  // namespace weft::verbs::test
