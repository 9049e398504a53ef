// The limits that fi_getinfo advertises and the framework enforces.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::limits {

inline constexpr std::size_t kInjectSize = 128;
inline constexpr std::size_t kMessageSize = std::size_t{1} << 62;
/// Pieces of one buffer, local or remote, and of one memory region.
inline constexpr std::size_t kPieces = 8;
/// Operations that wait for room in a link, or for the answer to an RMA or atomic request.
inline constexpr std::size_t kTransmitDepth = 65536;
/// What rx_attr->size says unless more is asked for. Callers size their own pools by it.
inline constexpr std::size_t kUsualQueueSize = 4096;
inline constexpr std::size_t kPostedReceives = std::size_t{1} << 22;
inline constexpr std::size_t kUnexpectedMessages = std::size_t{1} << 20;
inline constexpr std::size_t kAtomicBytes = std::size_t{1} << 20;
inline constexpr std::size_t kAddresses = std::size_t{1} << 26;
inline constexpr std::size_t kRegions = std::size_t{1} << 24;
inline constexpr std::size_t kErrorData = 256;

}  // namespace weft::limits
