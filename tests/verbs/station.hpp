// The two kinds of endpoint in tests below the framework.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "fake_verbs.hpp"
#include "fi/link.hpp"
#include "shm/manual_control.hpp"
#include "verbs/mailbox.hpp"
#include "verbs/queues.hpp"

namespace weft::verbs::test {

using namespace std::chrono_literals;
using shm::test::ManualControl;
using shm::test::readable;

inline constexpr std::chrono::milliseconds kTimeout = 60s;
/// Too large to go inline.
inline constexpr std::size_t kBuffered = 1000;

/// Ends the process unless `condition` holds. For callbacks and fuzz targets, which cannot throw.
void require(bool condition, const char* what);

/// What a Station knows of one channel. Frames are numbered, and each is checked as it arrives.
struct Contact {
  [[nodiscard]] bool send(std::size_t body_size = 8, Urgency urgency = Urgency::ordinary);
  /// Sends until "full", and returns how many went.
  std::size_t fill(std::size_t body_size = 8);
  [[nodiscard]] bool start(Transfer& transfer);
  [[nodiscard]] bool closed() const { return channel == nullptr; }

  Channel* channel = nullptr;
  Address peer;
  bool ready = false;
  bool given_up = false;
  std::size_t sent = 0;
  std::size_t received = 0;
  std::size_t transfers = 0;
  int error = 0;
  bool can_reconnect = false;
  std::string cause;
};

/// The real link under a host that records. A call that breaks the link contract ends the process.
class Station final : LinkHost {
 public:
  explicit Station(Control& control, std::chrono::milliseconds peer_timeout = kTimeout);

  Contact& connect(const Address& peer);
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
  Address address;
  std::deque<Contact> contacts;
  std::map<const Transfer*, int> outcomes;
  /// Runs inside on_frame.
  std::function<void(Contact&)> on_each_frame;
  /// A test sets this to keep its rig from polling.
  bool computing = false;
  std::unique_ptr<Link> link;

 private:
  Contact& add(Channel& channel, const Address& peer);
  void on_accepted(Channel& channel, const Address& peer) noexcept override;
  void on_ready(Channel& channel) noexcept override;
  void on_frame(Channel& channel, Bytes frame) noexcept override;
  void on_transfer(Channel& channel, Transfer& transfer, int error) noexcept override;
  void on_closed(Channel& channel, const Closure& closure) noexcept override;

  /// How many channels are open to each peer.
  std::map<EndpointId, int> ready_channels_;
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
