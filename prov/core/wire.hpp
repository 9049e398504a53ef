// What two core links say to each other. Each provider message is a Header and then its payload.
#pragma once

#include <cstring>
#include <optional>
#include <utility>

#include "base/copy.hpp"
#include "fi/link.hpp"

namespace weft::core {

/// A provider's name for an endpoint, padded with zeros.
using Name = decltype(Address::network);

namespace wire {

/// In the order in which a channel sends those that it owes.
enum class Kind : std::uint8_t {
  /// A Greeting that opens a channel.
  hello,
  /// A Welcome, which answers hello.
  welcome,
  /// A Greeting that asks for status. If the token is unknown, the answer is reset.
  ping,
  /// A Status. It also returns credit when no frame is going that way.
  status,
  /// Asks for a Lane.
  ask_lane,
  lane,
  /// The sender gave the channel up.
  bye,
  /// The sender's endpoint is closing.
  gone,
  /// The sender knows no such channel.
  reset,
  /// One of the framework's frames.
  frame,
  /// Several of them, each after a Length and padded to a multiple of it. They count as one frame.
  bundle,
};

struct Header {
  /// Random, chosen by the side that connects, and known only to the channel's two ends.
  std::uint64_t token;
  /// Of the payload. Providers disagree on whether a completion's length counts their prefix.
  std::uint32_t size : 24;
  std::uint32_t kind : 8;
  /// How many frames were sent before this message.
  std::uint16_t sequence;
  /// How much credit the sender has handed back in all.
  std::uint16_t credit;
};
static_assert(sizeof(Header) == 16);

struct Welcome {
  /// Numbers the sender's channels in the order in which it made them.
  std::uint64_t serial;
  /// The largest message that the sender sends and receives.
  std::uint64_t capacity;
};
static_assert(sizeof(Welcome) == 16);

struct Greeting {
  Address sender;
  EndpointId target;
  Welcome terms;
  /// The sender has given up all its channels to the target that have a lower serial.
  std::uint64_t oldest_serial;
};
static_assert(sizeof(Greeting) == 96);

struct Status {
  /// How many frames have arrived, in the arithmetic of Header::sequence.
  std::uint64_t arrived;
};
static_assert(sizeof(Status) == 8);

/// Where the sender serves RMA reads.
struct Lane {
  /// From 1, and higher for each new endpoint.
  std::uint64_t generation;
  Name name;
};
static_assert(sizeof(Lane) == 40);

/// What a message holds beside a frame's body, at most.
inline constexpr std::size_t kFrameOverhead = sizeof(Header) + kMaxHeadWords * sizeof(std::uint64_t);

inline void write_frame(std::byte* place, Head head, Bytes body) noexcept {
  copy_short(place, std::as_bytes(head).data(), head.size_bytes());
  copy_bytes(place + head.size_bytes(), body.data(), body.size());
}

using Length = std::uint64_t;

/// The room that a frame takes in a bundle.
constexpr std::size_t bundled_size(std::size_t frame_size) noexcept {
  return sizeof(Length) + (frame_size + sizeof(Length) - 1) / sizeof(Length) * sizeof(Length);
}

/// Takes the first frame off `bundle`. If there is no whole one, returns nothing and takes nothing.
inline Bytes unbundle(Bytes& bundle) noexcept {
  Length size = 0;
  if (bundle.size() >= sizeof size) std::memcpy(&size, bundle.data(), sizeof size);
  if (size < sizeof(std::uint64_t) || size > bundle.size() || bundled_size(size) > bundle.size()) return {};
  return std::exchange(bundle, bundle.subspan(bundled_size(size))).subspan(sizeof size, size);
}

struct Message {
  Header header;
  Bytes payload;

  [[nodiscard]] Kind kind() const noexcept { return static_cast<Kind>(header.kind); }

  /// `Payload` is the struct that kind() names.
  template <typename Payload>
  [[nodiscard]] Payload as() const noexcept {
    Payload result;
    std::memcpy(&result, payload.data(), sizeof result);
    return result;
  }
};

[[gnu::always_inline]] inline bool fits(Kind kind, Bytes payload) noexcept {
  const std::size_t size = payload.size();
  switch (kind) {
    case Kind::bundle:
      while (!unbundle(payload).empty()) continue;
      return size != 0 && payload.empty();
    case Kind::frame:
      return size >= sizeof(std::uint64_t);
    case Kind::hello:
    case Kind::ping:
      return size == sizeof(Greeting);
    case Kind::welcome:
      return size == sizeof(Welcome);
    case Kind::status:
      return size == sizeof(Status);
    case Kind::lane:
      return size == sizeof(Lane);
    case Kind::ask_lane:
    case Kind::bye:
    case Kind::gone:
    case Kind::reset:
      return size == 0;
  }
  return false;
}

/// Empty unless `bytes` begin with a whole message of a known kind.
[[gnu::always_inline]] inline std::optional<Message> parse(Bytes bytes) noexcept {
  if (bytes.size() < sizeof(Header)) return std::nullopt;
  Message message{};
  std::memcpy(&message.header, bytes.data(), sizeof(Header));
  const std::size_t size = message.header.size;
  if (size > bytes.size() - sizeof(Header)) return std::nullopt;
  message.payload = bytes.subspan(sizeof(Header), size);
  if (!fits(message.kind(), message.payload)) return std::nullopt;
  return message;
}

}  // namespace wire
}  // namespace weft::core
