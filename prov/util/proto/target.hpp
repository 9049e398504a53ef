// The target's side of RMA and atomics.
#pragma once

#include "proto/engine.hpp"

namespace weft {

void on_write(Connection& connection, const wire::Frame<wire::Request>& frame);
void on_read(Connection& connection, const wire::Request& request);
void on_atomic(Connection& connection, const wire::Frame<wire::Request>& frame);

/// Ends all use of the region through this endpoint, and tells the peers that know its native key.
void forget_region(Engine& engine, std::uint64_t key) noexcept;
/// Lets go of registrations whose pages the process has released.
void drop_stale_registrations(Engine& engine) noexcept;

}  // namespace weft
