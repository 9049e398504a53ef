#pragma once

#include "cases/transport.hpp"
#include "worker/session.hpp"

namespace weft::bench {

/// Times a round trip to a follower that has had time to fall asleep. `ring` sends it the payload, and
/// `sleep_and_receive` is its blocking wait.
template <Transport T, typename Ring, typename Sleep>
void wake_up(Session& session, T& transport, Ring ring, Sleep sleep_and_receive) {
  static constexpr std::chrono::microseconds kTimeToFallAsleep(200);
  Buffer out = session.payload(8);
  Buffer in(8);
  const auto lead = [&] {
    for (const Stopwatch pause; pause.elapsed() < kTimeToFallAsleep;) relax();
    const Stopwatch watch;
    ring(out);
    transport.receive(in.data(), in.size(), kPayload);
    return watch.elapsed();
  };
  const auto follow = [&] {
    sleep_and_receive(in);
    transport.send(out.data(), out.size(), kPayload);
  };
  session.measure({.run = session.leads() ? add_up(lead) : repeat(follow), .incoming = &in});
}

}  // namespace weft::bench
