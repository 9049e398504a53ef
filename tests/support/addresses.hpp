#pragma once

#include <cstring>
#include <vector>

#include "fi/address.hpp"
#include "support/node.hpp"

namespace weft::test {

/// Valid and distinct, of endpoints that do not exist.
inline std::vector<Address> addresses_like(const Node& node, std::size_t count) {
  Address address;
  std::memcpy(&address, node.name().data(), sizeof address);
  std::vector<Address> addresses(count);
  for (Address& each : addresses) {
    ++address.id;
    address.seal();
    each = address;
  }
  return addresses;
}

}  // namespace weft::test
