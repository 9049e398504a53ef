// The link contract. A link moves frames between endpoints; it knows nothing of tags, completion queues or
// libfabric keys. fi_weft_link(3) explains how to write one.
//
// Threads: the framework calls a Link and its Channels from one thread at a time, and the link calls its
// LinkHost only from inside poll(). Whatever must happen while nobody calls belongs on the control thread.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "fi/address.hpp"
#include "fi/control.hpp"
#include "fi/diagnostics.hpp"
#include "fi/registrar.hpp"
#include "fi/settings.hpp"

namespace weft {

using Bytes = std::span<const std::byte>;

/// A frame is a head of 1 to kMaxHeadWords words, then a body. The receiver gets them as one run of bytes.
using Head = std::span<const std::uint64_t>;
inline constexpr std::size_t kMaxHeadWords = 8;
/// The least that Channel::max_body may ever be.
inline constexpr std::size_t kLeastMaxBody = 128;

enum class Urgency : std::uint8_t {
  ordinary,
  /// An acknowledgement or other bodiless answer. Keep room for a few after refusing ordinary frames.
  reply,
};

/// What a link offers. The framework supplies the rest by sending frames.
enum class Level : std::uint8_t {
  frames,
  /// Also a Registrar, and reads with Purpose::message.
  bulk,
  /// Also reads, writes and flushes with Purpose::application.
  one_sided,
};

/// One one-sided operation. It stays at its address until LinkHost::on_transfer has returned it.
struct Transfer {
  enum class Kind : std::uint8_t {
    read,
    /// Done when the peer's adapter has the data.
    write,
    /// Moves nothing. Done when the peer's CPU can see all earlier writes on this channel that succeeded.
    flush,
  };

  Kind kind = Kind::read;
  Purpose purpose = Purpose::message;
  std::byte* local = nullptr;
  /// From 1 to LinkTraits::max_transfer, except for a flush.
  std::size_t size = 0;
  /// Covers `local`. Null only up to LinkTraits::max_unregistered bytes: then the link copies.
  const Registration* registration = nullptr;
  RemoteSpot remote;
};

/// The most that Channel::lend is given.
inline constexpr std::size_t kLargestLoan = std::size_t{2} << 20;

/// The body of a frame that is still in its sender's memory.
class Loan {
 public:
  /// Call at most once. If it fails, the frame counts as never sent, although `to` may have been written.
  [[nodiscard]] virtual bool copy_to(std::byte* to) noexcept = 0;

  const std::size_t size;

 protected:
  explicit Loan(std::size_t bytes) noexcept : size(bytes) {}
  ~Loan() = default;
};

/// A two-way path to one peer. The link owns it, and may free it once LinkHost::on_closed has returned.
class Channel {
 public:
  /// Copies one frame and returns true, or returns false for "full" and does nothing. Full clears through
  /// poll() at both ends. An accepted frame arrives once and in order even if the link is never called
  /// again, unless the channel closes. So a channel that is not ready yet accepts some frames too, and a
  /// broken one may say "full" until its closure is reported.
  [[nodiscard]] virtual bool send(Head head, Bytes body, Urgency urgency) noexcept = 0;

  /// Whether lend() is worth trying for this message, or for parts of it. Asked at most once for each.
  [[nodiscard]] virtual bool would_lend(Bytes /*message*/) noexcept { return false; }
  /// Needs would_lend(). Offers a frame to the peer's on_loan, in order with the others, and waits briefly.
  /// Returns true if the body was copied to its place there. Otherwise the frame counts as never sent.
  [[nodiscard]] virtual bool lend(Head /*head*/, Bytes /*body*/) noexcept { return false; }

  /// Starts a transfer, or returns false for "full". Transfers have no order with frames or each other.
  [[nodiscard]] virtual bool start(Transfer& /*transfer*/) noexcept { return false; }

  /// Gives the channel up. No more frames are delivered, and on_closed follows in this or a later poll(),
  /// without waiting for the peer. The peer learns of it as of a death.
  virtual void close() noexcept = 0;

  /// The largest body that send() takes. The link may change it in any call from the framework.
  std::size_t max_body = kLeastMaxBody;
  /// True if the peer's CPU can see a write as soon as it is done, which spares it a flush.
  bool writes_land_when_done = false;
  /// The framework's own state for this channel.
  void* owner = nullptr;

 protected:
  ~Channel() = default;
};

struct Closure {
  /// A positive FI_* value.
  int error = 0;
  /// For the log and the error entry: which peer, which port, what happened.
  std::string_view cause;
  /// True if the peer may be alive and every accepted frame is known to have arrived.
  bool can_reconnect = false;
};

/// The framework's side. Inside these calls it may use any Channel of the link, but not the Link itself.
class LinkHost {
 public:
  /// A peer opened a channel, which is ready. The link has checked that the peer knew our EndpointId and
  /// that `peer` is valid(). It need not be in any address vector.
  virtual void on_accepted(Channel& channel, const Address& peer) noexcept = 0;
  /// The peer answered connect(). Comes before that channel's first frame.
  virtual void on_ready(Channel& channel) noexcept = 0;
  /// `frame` is valid until this returns. The framework checks its contents.
  virtual void on_frame(Channel& channel, Bytes frame) noexcept = 0;
  /// As on_frame, for Channel::lend. To leave the body uncopied declines it.
  virtual void on_loan(Channel& /*channel*/, Bytes /*head*/, Loan& /*body*/) noexcept {}
  /// `error` is 0 or a positive FI_* value. FI_EACCES, for Purpose::application only, means that the peer
  /// refused the key and that the channel and its other transfers go on.
  virtual void on_transfer(Channel& channel, Transfer& transfer, int error) noexcept = 0;
  /// The last call for a channel: after every frame that reached us, and after each of its transfers has
  /// been returned. The peer can no longer reach our memory through it. If the peer reconnects, this comes
  /// before the new channel's first frame.
  virtual void on_closed(Channel& channel, const Closure& closure) noexcept = 0;

 protected:
  ~LinkHost() = default;
};

struct LinkTraits {
  Level level = Level::frames;
  /// Messages up to this size are sent at once, in as many frames as it takes. Larger ones wait for a match.
  std::size_t eager_limit = std::size_t{64} << 10;
  /// If frames are so cheap that cutting a message finer pays, because the receiver copies one piece out
  /// while the sender copies the next one in: the smallest piece worth cutting.
  std::size_t least_fragment = SIZE_MAX;
  std::size_t max_transfer = 0;
  std::size_t max_unregistered = 0;
};

/// One endpoint's use of one transport. Destroying it calls the host no more, ends all access to memory, and
/// lets peers learn of it.
class Link {
 public:
  virtual ~Link() = default;

  [[nodiscard]] virtual LinkTraits traits() const noexcept = 0;
  /// Fills this link's part of the address: Address::local or Address::network, zeroed.
  virtual void write_address(std::span<std::byte> part) const = 0;
  /// Begins to answer peers. Called once, with the finished address.
  virtual void start(const Address& self) = 0;

  /// Begins to set a channel up, without blocking; on_ready or on_closed follows. If this link cannot reach
  /// the peer at all, throws an Error that says why, and the framework tries its other link. Never called
  /// for the endpoint itself, nor for a peer with an open channel that the host knows of. When two peers
  /// connect at once, the link may join the attempts or produce two channels.
  [[nodiscard]] virtual Channel& connect(const Address& peer) = 0;

  /// Reports a bounded batch of what has happened, taking peers in turn. When nothing has, it must be cheap.
  virtual void poll() noexcept = 0;
  /// Whether every accepted frame would still arrive if the link were destroyed now.
  [[nodiscard]] virtual bool drained() noexcept = 0;

  /// Becomes readable when, after arm(), poll() has something to report or "full" may have cleared.
  /// Only arm() makes it unreadable again. It may be readable for no reason.
  [[nodiscard]] virtual int wait_descriptor() const noexcept = 0;
  /// Clears the descriptor, asks for a wake-up, and then looks again. Returns false if there is work already.
  /// The request stands either way, until it has fired.
  [[nodiscard]] virtual bool arm() noexcept = 0;

  /// Null at Level::frames.
  [[nodiscard]] virtual std::shared_ptr<Registrar> registrar() { return nullptr; }
};

/// `host` and `control` outlive the link.
struct LinkContext {
  LinkHost& host;
  Control& control;
  /// How long a set-up may go unanswered or a network peer stay silent. Zero means for ever. A peer that is
  /// connected but busy or stopped is not silent.
  std::chrono::milliseconds peer_timeout;
};

/// What a link would use on this host.
struct LinkSurvey {
  enum class State : std::uint8_t {
    /// No such hardware: the next link may take its place.
    absent,
    /// The hardware is there but cannot be used. No other link takes its place unless the user names it.
    down,
    usable,
  };
  struct PciAddress {
    std::uint16_t domain = 0;
    std::uint8_t bus = 0;
    std::uint8_t device = 0;
    std::uint8_t function = 0;
  };

  State state = State::absent;
  /// Why it is not usable.
  std::string cause;
  Level level = Level::frames;
  /// For fi_nic; empty if there is no device.
  std::string device;
  std::string network_type;
  std::optional<PciAddress> pci;
  std::size_t mtu = 0;
  std::size_t bits_per_second = 0;
};

/// An endpoint holds at most one link of each reach, and tries the local one first.
enum class Reach : std::uint8_t { local, network };

/// A kind of link. A constant with static lifetime.
struct LinkType {
  /// Its name in the LINKS setting and in statistics.
  const char* name;
  /// Marks its part of an address. Codes below 128 are Weft's.
  std::uint8_t code;
  Reach reach;
  std::span<const Setting> settings;
  /// Quick, and leaves no thread or open device behind. Throws an Error only for a bad setting.
  LinkSurvey (*survey)();
  /// Throws an Error that names the cause.
  std::unique_ptr<Link> (*open)(const LinkContext& context);
};

}  // namespace weft
