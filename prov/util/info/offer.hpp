// What the provider offers, in the terms of fi_getinfo(3). Both the refusals and the answer follow from this.
#pragma once

#include <rdma/fabric.h>

#include <cstddef>
#include <cstdint>

#include "info/features.hpp"

namespace weft::offer {

inline constexpr std::uint64_t kMessageKinds = FI_MSG | FI_TAGGED;
inline constexpr std::uint64_t kMessageDirections = FI_SEND | FI_RECV;
inline constexpr std::uint64_t kMemoryKinds = FI_RMA | FI_ATOMIC;
inline constexpr std::uint64_t kTargetDirections = FI_REMOTE_READ | FI_REMOTE_WRITE;
inline constexpr std::uint64_t kMemoryDirections = FI_READ | FI_WRITE | kTargetDirections;
inline constexpr std::uint64_t kDomainCaps = FI_LOCAL_COMM | FI_REMOTE_COMM;
inline constexpr std::uint64_t kSecondaryCaps =
    FI_MULTI_RECV | FI_SOURCE | FI_SOURCE_ERR | FI_RMA_EVENT | FI_FENCE | kDomainCaps;
inline constexpr std::uint64_t kTransmitCaps =
    kMessageKinds | kMemoryKinds | FI_SEND | FI_READ | FI_WRITE | FI_FENCE;
inline constexpr std::uint64_t kReceiveCaps = kMessageKinds | kMemoryKinds | FI_RECV | kTargetDirections |
                                              FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | FI_SOURCE_ERR |
                                              FI_RMA_EVENT;

inline constexpr std::uint64_t kTransmitFlags = FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE |
                                                FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE |
                                                FI_MATCH_COMPLETE;
inline constexpr std::uint64_t kReceiveFlags = FI_COMPLETION | FI_MULTI_RECV;
/// The orders that hold on every path. RMA may bypass the frames, so it has none.
inline constexpr std::uint64_t kMessageOrder =
    FI_ORDER_SAS | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW;

/// Granted to a caller that offers them. None is required.
inline constexpr int kRegistrationModes = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
inline constexpr std::uint32_t kProtocol = FI_PROV_SPECIFIC | Address::kMagic;
/// The source address of an answer. It names no endpoint, since each draws its own id when it is opened.
inline constexpr Address kAnySource{};
inline constexpr std::size_t kKeySize = 8;
inline constexpr std::size_t kCqDataSize = 8;
/// Endpoints, completion queues or counters in a domain. Only memory and descriptors bound these, but callers
/// size tables by the answer, so it says the usual figure unless more is asked for.
inline constexpr std::size_t kUsualObjects = 1024;
inline constexpr std::size_t kMostObjects = 65536;

/// Whether mr_mode is a choice of FI_MR_BASIC or FI_MR_SCALABLE, and not a set of bits. Intel MPI's first
/// call gives version 0.0 and means "any".
constexpr bool predates_mode_bits(std::uint32_t version) noexcept {
  return version != 0 && version < FI_VERSION(1, 5);
}

/// A primary capability with none of its modifiers means all of them.
constexpr std::uint64_t with_implied_directions(std::uint64_t caps) noexcept {
  if ((caps & kMessageKinds) != 0 && (caps & kMessageDirections) == 0) caps |= kMessageDirections;
  if ((caps & kMemoryKinds) != 0 && (caps & kMemoryDirections) == 0) caps |= kMemoryDirections;
  return caps;
}

/// The endpoint's capabilities for a request of `wanted`. A wildcard leaves FI_SOURCE_ERR out: MPI libraries
/// feed that answer back as hints, and then receive from peers that they have not inserted yet.
constexpr std::uint64_t caps_for(std::uint64_t wanted) noexcept {
  return wanted == 0 ? kOfferedCaps & ~FI_SOURCE_ERR : with_implied_directions(wanted) | kDomainCaps;
}

}  // namespace weft::offer
