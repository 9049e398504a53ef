#include "fi/address.hpp"

#include <bit>

#include "base/hash.hpp"

namespace weft {
namespace {

std::uint32_t checksum_of(Address address) {
  address.checksum = 0;
  std::uint64_t sum = 0;
  for (const std::uint64_t word : std::bit_cast<std::array<std::uint64_t, 8>>(address)) sum = mix(sum, word);
  return static_cast<std::uint32_t>(sum);
}

}  // namespace

void Address::seal() noexcept { checksum = checksum_of(*this); }

bool Address::valid() const noexcept {
  return magic == kMagic && wire_version == kWireVersion && id != 0 && checksum == checksum_of(*this);
}

}  // namespace weft
