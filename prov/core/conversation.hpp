// The state of one channel. The Exchange acts on it.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "knock.hpp"
#include "port.hpp"

namespace weft::core {

class Exchange;

/// Membership of a list of channels that wait for the provider or for their closure.
using WaitHook = boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

struct Conversation final : Channel, WaitHook {
  using Duration = std::chrono::milliseconds;

  enum class State : std::uint8_t {
    connecting,
    open,
    /// Takes nothing new, but frames that the provider already holds still arrive.
    ending,
    /// Its closure waits to be reported.
    ended,
    /// The framework knows it no more. It stays until its last words are sent.
    forgotten,
  };

  /// Reads from the peer, and the peer's from us.
  struct Reading {
    Items waiting;
    Items posted;
    std::size_t count = 0;
    /// Those that hold the posted reads.
    std::size_t requests = 0;
    /// The peer's lane.
    std::optional<Port::Route> route;
    std::uint64_t generation = 0;
    /// Its earlier lanes, which stay in the address vector while reads from them may be under way.
    std::vector<Port::Route> old_routes;
    /// A read from that lane failed with this. That ends the channel, unless the peer has a newer one.
    int doubt = 0;
    bool asked = false;
    /// The peer asked for our lane.
    bool peer_reads = false;
    Duration unreachable_for{};
  };

  /// Times are counted in sweeps, so that time for which this process was stopped does not count.
  struct Vigil {
    bool heard = false;
    /// Since we last heard from the peer, the provider has refused a message with none under way, so it had
    /// lost its connection; or another endpoint has answered from the peer's address.
    bool disconnected = false;
    /// The address was in use, so a hello may go into a dead peer's connection. Until the channel opens.
    bool repeats_hello = false;
    /// drained() has asked for a status.
    bool draining = false;
    Duration silent_for{};
    /// Without a sign that the peer's process still exists.
    Duration missing_for{};
    std::optional<Duration> pinged_at;
    Duration gap_for{};
    Knock knock;
  };

  Conversation(Exchange& owner_exchange, const Address& address, std::uint64_t secret, std::uint64_t number)
      : exchange(owner_exchange), token(secret), peer(address), serial(number) {}
  ~Conversation() {
    discard(early);
    discard(reading.waiting);
    discard(reading.posted);
  }

  bool send(Head head, Bytes body, Urgency urgency) noexcept override;
  bool start(Transfer& transfer) noexcept override;
  void close() noexcept override;

  [[nodiscard]] bool live() const noexcept { return state <= State::open; }
  /// For each message from the peer. Returns false if its credit is impossible.
  [[nodiscard]] bool hear(const wire::Header& header) noexcept {
    vigil.heard = true;
    vigil.disconnected = false;
    return outflow.note_credit(header.credit);
  }
  void owe(wire::Kind kind) noexcept { owed |= bit(kind); }
  [[nodiscard]] bool owes(wire::Kind kind) const noexcept { return (owed & bit(kind)) != 0; }
  static constexpr unsigned bit(wire::Kind kind) noexcept { return 1U << static_cast<unsigned>(kind); }

  Exchange& exchange;
  const std::uint64_t token;
  State state = State::connecting;
  /// It has been open, whatever it is now.
  bool opened = false;
  /// The framework called close(). Only its calls touch this, so it needs no lock.
  bool given_up = false;
  Port::Route route;
  Outflow outflow;
  Inflow inflow;
  /// A bit for each kind of message to send, other than frames.
  unsigned owed = 0;
  /// Accepted frames that the provider has not taken.
  Items unsent;
  /// Comes after those, and waits for more frames. It is in the Exchange's list of such.
  Buffer* bundle = nullptr;
  /// How many more frames go alone, and whether more than those have come, since the drive numbered
  /// `burst_drive`.
  unsigned lone_frames = 0;
  bool bursting = false;
  std::uint64_t burst_drive = ~std::uint64_t{0};
  /// How many buffers are in these places or with the provider, and how many with the provider alone.
  std::size_t buffers = 0;
  std::size_t sending = 0;
  /// Copies of frames that completed before their turn.
  Items early;
  /// bye or gone, which takes effect once the frames before it are here.
  std::optional<wire::Kind> farewell;
  Control::Clock::time_point blocked_since;
  Control::Clock::time_point retry_at;

  const Address peer;
  const std::uint64_t serial;
  /// Zero until known.
  std::uint64_t peer_serial = 0;
  Reading reading;
  Vigil vigil;

  Item opening{Item::Role::ready, this};
  Item closing{Item::Role::closed, this};
  Closure closure;
  std::string cause;
};

using Conversations = boost::intrusive::list<Conversation, boost::intrusive::constant_time_size<false>>;

}  // namespace weft::core
