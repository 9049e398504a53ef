#pragma once

#include "worker/session.hpp"

namespace weft::bench {

/// Runs what a case comes to on bare shared memory: the same bytes and buffers, with no library or matching.
void run_floor(Session& session, const Case& chosen);

}  // namespace weft::bench
