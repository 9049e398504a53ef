// The way from a port to a peer.
#pragma once

#include <infiniband/verbs.h>

#include <string>

#include "verbs/port.hpp"
#include "verbs/wire.hpp"

namespace weft::verbs {

[[nodiscard]] bool is_ipv4(const Route& route) noexcept;
[[nodiscard]] bool is_link_local(const Route& route) noexcept;
/// For messages, such as "InfiniBand LID 7 (fe80::2)".
[[nodiscard]] std::string describe(const Route& route);

/// Whether two ports of this host seem to be cabled to one network.
[[nodiscard]] bool same_subnet(const Port& left, const Port& right) noexcept;
/// Why no packet from `own` can get to `peer`, or null if one may.
[[nodiscard]] const char* obstacle(const Route& own, const Route& peer) noexcept;

/// `spread` picks among the LIDs of both ports. The two ends of a queue pair must pass the same value.
[[nodiscard]] ibv_ah_attr path_to(const Port& port, const Route& peer, std::uint64_t spread) noexcept;

}  // namespace weft::verbs
