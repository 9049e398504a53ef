// The framework's own settings. Each link lists its settings in its LinkType.
#pragma once

#include <array>

#include "fi/settings.hpp"

namespace weft::settings {

inline constexpr Setting kLinks{"links", "Links to use, separated by commas (default: chosen for the host)"};
inline constexpr Setting kProgress{"progress", "'auto' drives every endpoint by a thread (default: manual)"};
inline constexpr Setting kPeerTimeout{
    "peer_timeout", "Seconds until a silent peer or an unanswered set-up fails; 0 for never (default: 60)"};
inline constexpr Setting kStall{"stall",
                                "Seconds without progress after which an endpoint logs what it "
                                "waits for; 0 for never (default: 0)"};
inline constexpr Setting kUnexpectedBudget{
    "unexpected_budget", "Bytes of unexpected payload that an endpoint buffers (default: 16M)"};
inline constexpr Setting kMaxTransfer{
    "max_transfer",
    "Largest piece that is registered and moved in one RDMA operation (default: 1M, or 16M over TCP)"};
inline constexpr Setting kMonitor{
    "mr_monitor", "Memory monitor: userfaultfd, ummunotify or none (default: the first that works)"};
inline constexpr Setting kStats{"stats", "File to which each endpoint appends a line of JSON when it closes"};

inline constexpr std::array kAll{kLinks,       kProgress, kPeerTimeout, kStall, kUnexpectedBudget,
                                 kMaxTransfer, kMonitor,  kStats};

}  // namespace weft::settings
