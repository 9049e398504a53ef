// An endpoint's address: what fi_getname returns and fi_av_insert takes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace weft {

/// Random and never zero, so a restarted process is a new peer. Knowing it is the right to connect.
using EndpointId = std::uint64_t;

struct Address {
  static constexpr std::uint8_t kMagic = 'W';
  /// Raised whenever frames or any link's set-up messages change.
  static constexpr std::uint8_t kWireVersion = 3;

  std::uint8_t magic = kMagic;
  std::uint8_t wire_version = kWireVersion;
  /// LinkType::code of the link that wrote each part, or 0 for none.
  std::uint8_t local_code = 0;
  std::uint8_t network_code = 0;
  std::uint32_t checksum = 0;
  EndpointId id = 0;
  std::array<std::byte, 16> local{};
  std::array<std::byte, 32> network{};

  /// Sets the checksum, once every other field is final.
  void seal() noexcept;
  /// Whether these bytes are a sealed address of this wire version.
  [[nodiscard]] bool valid() const noexcept;

  friend bool operator==(const Address&, const Address&) = default;
};
static_assert(sizeof(Address) == 64, "MPI libraries give an address 64 bytes");

}  // namespace weft
