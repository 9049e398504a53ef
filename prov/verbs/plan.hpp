// How large an endpoint's queues and pools are.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace weft::verbs {

struct Plan {
  /// The size of every send and receive buffer.
  std::uint16_t frame_size;
  unsigned receives;
  unsigned send_buffers;
  /// Entries in the completion queue. Those that `receives` leaves bound the sends in flight.
  unsigned completions;
  /// Work requests in each send queue.
  unsigned depth;
  /// Set-up datagrams in flight, in each direction.
  unsigned letters;

  /// An estimate for an endpoint with one peer, the driver's queues included.
  [[nodiscard]] std::size_t locked_bytes() const noexcept;
};

/// The plans to try, largest first. All but a last resort leave most of RLIMIT_MEMLOCK to the application's
/// buffers. Throws if the device's queues are too small for any.
[[nodiscard]] std::vector<Plan> plans_for(const ibv_device_attr& device);

/// For messages: the limit on locked memory, and how much of it an endpoint needs.
[[nodiscard]] std::string locked_memory_advice();

}  // namespace weft::verbs
