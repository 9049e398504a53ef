// Ports: what the subnet manager or the network stack has made of them, and which one to use.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <optional>
#include <string>

#include "fi/link.hpp"
#include "verbs/wire.hpp"

namespace weft::verbs {

namespace settings {

inline constexpr Setting kDevice{"device", "RDMA device to use, such as mlx5_0 (default: the nearest)"};
inline constexpr Setting kPort{"port", "Port of the RDMA device, from 1 (default: any that is active)"};
inline constexpr Setting kGidIndex{"gid_index", "Index in the port's GID table (default: chosen by type)"};
inline constexpr Setting kPkey{"pkey", "Partition key, such as 0x8001 (default: the first full membership)"};
inline constexpr Setting kServiceLevel{"service_level", "Service level of all RDMA traffic (default: 0)"};
inline constexpr Setting kTrafficClass{
    "traffic_class", "Traffic class of all RDMA traffic; on RoCE v2, the IP TOS byte (default: 0)"};

inline constexpr std::array kAll{kDevice, kPort, kGidIndex, kPkey, kServiceLevel, kTrafficClass};

}  // namespace settings

struct PortSettings {
  /// Throws for a bad value.
  [[nodiscard]] static PortSettings read();

  std::optional<std::string> device;
  std::optional<std::uint64_t> port;
  std::optional<std::uint64_t> gid_index;
  std::optional<std::uint64_t> pkey;
  std::uint8_t service_level = 0;
  std::uint8_t traffic_class = 0;
};

/// An active port.
struct Port {
  /// Throws an Error that names the port and says why it cannot be used. Keeps the GID and partition of
  /// `earlier` if the port still has them.
  [[nodiscard]] static Port read(ibv_context* context, std::uint8_t number, const PortSettings& settings,
                                 const Route* earlier = nullptr);
  [[nodiscard]] std::string name() const;

  std::string device;
  std::string sysfs_path;
  std::uint8_t number = 0;
  /// Its mailbox and frame size are left for an endpoint to fill in.
  Route route;
  std::uint8_t gid_index = 0;
  std::uint16_t pkey_index = 0;
  std::uint16_t manager_lid = 0;
  std::size_t max_message = 0;
  std::size_t bits_per_second = 0;
  PortSettings settings;
};

struct PortChoice {
  LinkSurvey::State state = LinkSurvey::State::absent;
  /// Why there is no port.
  std::string cause;
  std::optional<Port> port;
};

/// The same for every call in a process, while the ports and its CPU binding stay as they are.
[[nodiscard]] PortChoice choose_port(const PortSettings& settings);
[[nodiscard]] LinkSurvey survey();

}  // namespace weft::verbs
