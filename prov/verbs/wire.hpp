// What the verbs link puts on the wire. A frame travels as one send, with no header of the link's.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "fi/address.hpp"

namespace weft::verbs {

inline constexpr std::uint8_t kLinkCode = 2;
inline constexpr std::uint32_t kQueueKey = 0x57656674;
/// Queue pair numbers and packet sequence numbers have 24 bits.
inline constexpr std::uint32_t kNumberMask = 0xffffff;
inline constexpr std::uint16_t kLeastFrameSize = 256;
inline constexpr std::uint16_t kFullMember = 0x8000;
inline constexpr std::uint16_t kPartitionMask = 0x7fff;

enum class Network : std::uint8_t { infiniband = 1, roce_v1, roce_v2 };

/// How to reach an endpoint and what it takes: Address::network.
struct Route {
  std::array<std::uint8_t, 16> gid{};
  /// The number of its datagram queue pair.
  std::uint32_t mailbox = 0;
  std::uint16_t lid = 0;
  std::uint16_t pkey = 0;
  /// The size of its receive buffers.
  std::uint16_t frame_size = 0;
  std::uint8_t lmc = 0;
  /// An ibv_mtu.
  std::uint8_t mtu = 0;
  Network network{};
  std::uint8_t needs_grh = 0;
  /// How many reads it serves at once on one queue pair.
  std::uint8_t reads = 0;
  /// Its device acknowledges a write only once the CPU can see it.
  std::uint8_t acknowledges_placement = 0;

  [[nodiscard]] static Route of(const Address& address) noexcept {
    return std::bit_cast<Route>(address.network);
  }
  [[nodiscard]] bool well_formed() const noexcept {
    return mailbox <= kNumberMask && frame_size >= kLeastFrameSize && lmc <= 7 && mtu >= 1 && mtu <= 5 &&
           network >= Network::infiniband && network <= Network::roce_v2 && reads != 0;
  }
  friend bool operator==(const Route&, const Route&) = default;
};
static_assert(sizeof(Route) == sizeof(Address::network));

/// One end of a reliable queue pair.
struct PairEnd {
  std::uint32_t number = 0;
  std::uint32_t first_psn = 0;
};

/// A set-up datagram. Any may be lost, repeated or late.
struct Letter {
  enum class Kind : std::uint8_t {
    /// Offers `pair` for frames. Repeated until answered.
    request = 1,
    /// `pair` is connected to the one offered. Repeated until confirmed.
    accept,
    confirm,
    /// Offers `pair` for the sender's one-sided operations, in place of that of any earlier round.
    application_request,
    application_accept,
    /// The connection has failed or is unknown; another may work.
    broken,
    /// The sender has given the connection or its endpoint up.
    closed,
    /// The endpoint that was addressed is not here. Of `from`, only the id is set, to the one asked for.
    absent,
    /// The sender could not make or connect a queue pair.
    refused,
  };

  EndpointId to = 0;
  Address from;
  /// The sender's route now, which differs from that in its address if its port has changed since.
  Route route;
  /// Each endpoint numbers its connections from 1. `your_serial` is 0 until it is known.
  std::uint64_t my_serial = 0;
  std::uint64_t your_serial = 0;
  PairEnd pair;
  /// In application_accept: a word that the peer may read to flush its writes.
  std::uint64_t flush_address = 0;
  std::uint32_t flush_key = 0;
  std::uint32_t round = 0;
  Kind kind{};
  std::array<std::uint8_t, 7> unused{};

  [[nodiscard]] bool is_notice() const noexcept { return kind >= Kind::broken; }
  [[nodiscard]] bool well_formed() const noexcept {
    return kind >= Kind::request && kind <= Kind::refused && route.well_formed() &&
           pair.number <= kNumberMask && pair.first_psn <= kNumberMask &&
           (kind == Kind::absent || (from.valid() && from.network_code == kLinkCode)) &&
           (is_notice() || my_serial != 0);
  }
};
static_assert(sizeof(Letter) == 152, "it must fit the smallest MTU, 256 bytes");

}  // namespace weft::verbs
