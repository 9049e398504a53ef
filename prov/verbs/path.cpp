#include "verbs/path.hpp"

#include <arpa/inet.h>

#include <algorithm>

#include "base/text.hpp"

namespace weft::verbs {
namespace {

/// On RoCE v2 this is the IP time to live, so it must outlast routers.
constexpr std::uint8_t kHopLimit = 64;
constexpr std::size_t kSubnetPrefixBytes = 8;

bool same_prefix(const Route& left, const Route& right, std::size_t bytes) {
  return std::equal(left.gid.begin(), left.gid.begin() + bytes, right.gid.begin());
}

}  // namespace

bool is_ipv4(const Route& route) noexcept {
  constexpr std::array<std::uint8_t, 12> kMapped{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::equal(kMapped.begin(), kMapped.end(), route.gid.begin());
}

bool is_link_local(const Route& route) noexcept {
  if (is_ipv4(route)) return route.gid[12] == 169 && route.gid[13] == 254;
  return route.gid[0] == 0xfe && (route.gid[1] & 0xc0) == 0x80;
}

std::string describe(const Route& route) {
  std::array<char, INET6_ADDRSTRLEN> gid{};
  if (is_ipv4(route)) {
    inet_ntop(AF_INET, &route.gid[12], gid.data(), gid.size());
  } else {
    inet_ntop(AF_INET6, route.gid.data(), gid.data(), gid.size());
  }
  if (route.network == Network::infiniband) {
    return text("InfiniBand LID {} ({}, P_Key {:#06x})", route.lid, gid.data(), route.pkey);
  }
  return text("RoCE v{} {}", route.network == Network::roce_v2 ? 2 : 1, gid.data());
}

bool same_subnet(const Port& left, const Port& right) noexcept {
  // A GID has no netmask, so an IPv4 subnet is taken to be a /24. Separate InfiniBand fabrics often keep the
  // default prefix, and then only their managers tell them apart.
  const std::size_t bytes = is_ipv4(left.route) ? left.route.gid.size() - 1 : kSubnetPrefixBytes;
  return obstacle(left.route, right.route) == nullptr && same_prefix(left.route, right.route, bytes) &&
         left.manager_lid == right.manager_lid;
}

const char* obstacle(const Route& own, const Route& peer) noexcept {
  if (own.network != peer.network) return "the networks are of different types";
  if (own.network == Network::infiniband) {
    if (!same_prefix(own, peer, kSubnetPrefixBytes)) return "the subnets differ";
  } else if (is_ipv4(own) != is_ipv4(peer)) {
    return "the address families differ";
  }
  if (((own.pkey ^ peer.pkey) & kPartitionMask) != 0) return "the partitions differ";
  if (((own.pkey | peer.pkey) & kFullMember) == 0) return "neither is a full member of the partition";
  return nullptr;
}

ibv_ah_attr path_to(const Port& port, const Route& peer, std::uint64_t spread) noexcept {
  const auto path_bits = [&](const Route& route) {
    return static_cast<std::uint8_t>(spread & ((1U << route.lmc) - 1));
  };
  ibv_ah_attr path{};
  path.port_num = port.number;
  path.sl = port.settings.service_level;
  path.dlid = static_cast<std::uint16_t>(peer.lid | path_bits(peer));
  path.src_path_bits = path_bits(port.route);
  // The traffic class has no place but the global header.
  if (port.route.needs_grh != 0 || peer.needs_grh != 0 || port.settings.traffic_class != 0) {
    path.is_global = 1;
    std::copy(peer.gid.begin(), peer.gid.end(), path.grh.dgid.raw);
    path.grh.sgid_index = port.gid_index;
    path.grh.hop_limit = kHopLimit;
    path.grh.traffic_class = port.settings.traffic_class;
  }
  return path;
}

}  // namespace weft::verbs
