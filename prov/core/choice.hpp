// Which provider and interface the link runs over, and what follows from that.
#pragma once

#include <rdma/fabric.h>

#include <array>
#include <memory>
#include <string>

#include "fi/link.hpp"

namespace weft::core {

inline constexpr Setting kProviderSetting{"core", "Provider under the core link (default: tcp)"};
inline constexpr Setting kInterfaceSetting{
    "iface", "Interface, or domain of the provider, that the core link uses (default: chosen for the host)"};
inline constexpr std::array kSettings{kProviderSetting, kInterfaceSetting};

struct FreeInfo {
  void operator()(fi_info* info) const noexcept { fi_freeinfo(info); }
};
using Info = std::unique_ptr<fi_info, FreeInfo>;

struct Choice {
  Info info;
  /// Such as "tcp" or "verbs;ofi_rxm".
  std::string provider;
  /// Its lower layer, if that needs a StandIn.
  std::string hidden;
  /// The size of the receive queue that the lower layer's connections must share, or zero.
  std::size_t shared_receives = 0;
  LinkTraits traits;
  /// Bytes that the provider wants before each message.
  std::size_t prefix = 0;
  /// The largest message, without that prefix.
  std::size_t capacity = 0;
  /// Of a frame.
  std::size_t max_body = 0;
  /// An endpoint's name is the address of a listening TCP socket.
  bool over_tcp = false;
  /// An adapter serves reads, so closing a registration stops those under way.
  bool on_adapter = false;

  [[nodiscard]] bool layered() const noexcept { return provider.find(';') != std::string::npos; }
  /// tcp or net, with no layer above it.
  [[nodiscard]] bool plain_tcp() const noexcept { return over_tcp && !layered(); }
  [[nodiscard]] bool demands(int mr_mode) const noexcept {
    return (info->domain_attr->mr_mode & mr_mode) != 0;
  }
};

/// Throws an Error: FI_EINVAL for a bad setting, FI_ENODATA if the provider is missing or will not do.
Choice choose();

/// Throws FI_ENODATA if a name of `size` bytes does not fit in an address.
void check_name_size(const std::string& provider, std::size_t size);

}  // namespace weft::core
