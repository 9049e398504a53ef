#pragma once

#include <rdma/fabric.h>

#include <cstdint>
#include <cstring>

namespace weft {

/// A shallow copy of a caller's fi_info in which whatever was null is zero, and so a wildcard.
struct Hints {
  explicit Hints(const fi_info* given) noexcept
      : info(or_zero(given)),
        tx(or_zero(info.tx_attr)),
        rx(or_zero(info.rx_attr)),
        ep(or_zero(info.ep_attr)),
        domain(or_zero(info.domain_attr)),
        fabric(or_zero(info.fabric_attr)) {}

  /// Drops the addresses that fi_getinfo(3) says to ignore.
  Hints(const fi_info* given, const char* node, const char* service, std::uint64_t flags) noexcept
      : Hints(given) {
    if ((flags & FI_SOURCE) != 0) {
      info.src_addr = nullptr;
    } else if (node != nullptr || service != nullptr) {
      info.dest_addr = nullptr;
    }
  }

  fi_info info;
  fi_tx_attr tx;
  fi_rx_attr rx;
  fi_ep_attr ep;
  fi_domain_attr domain;
  fi_fabric_attr fabric;

 private:
  template <typename Attributes>
  static Attributes or_zero(const Attributes* given) noexcept {
    return given != nullptr ? *given : Attributes{};
  }
};

/// A C caller may store any number in an enum, which C++ may not load as one.
template <typename Enum>
std::uint32_t number_in(const Enum& field) noexcept {
  static_assert(sizeof(Enum) == sizeof(std::uint32_t));
  std::uint32_t number = 0;
  std::memcpy(&number, &field, sizeof number);
  return number;
}

}  // namespace weft
