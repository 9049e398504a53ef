// Reads, writes and atomics by the leader on the follower's memory. Each is timed until it is complete there.
#pragma once

#include "cases/catalogue.hpp"
#include "cases/transport.hpp"
#include "worker/session.hpp"

namespace weft::bench {

/// The follower drives progress by waiting for a message.
template <Transport T, typename Operation>
Run repeat_on_leader(Session& session, T& transport, Operation operation) {
  return [&session, &transport, operation](std::size_t steps) {
    if (!session.leads()) {
      await_signal(transport);
      return Duration{};
    }
    const Duration elapsed = repeat(operation)(steps);
    send_signal(transport);
    return elapsed;
  };
}

/// A Window spans one buffer in each process. Its regions are equal parts of that, taken in turn. Its
/// operations move a whole region between the two, and fetch_add() leaves the old value in the leader's.
template <typename Window, Transport T>
void one_sided(Session& session, T& transport, const Case& chosen) {
  const bool reads = chosen.kind == Kind::kRead || chosen.kind == Kind::kKeys;
  // Few enough to stay in the cache, so that many regions differ from one only in their keys.
  const std::size_t parts = std::min<std::size_t>(chosen.count, 509);
  Buffer buffer = session.payload(chosen.bytes * parts);
  Buffer* const incoming = session.leads() == reads ? &buffer : nullptr;
  if (chosen.kind == Kind::kFetchAdd) buffer.clear();
  Window window(session, transport, buffer, chosen.bytes, chosen.count);

  if (chosen.kind == Kind::kRead) {
    session.measure(
        {.run = repeat_on_leader(session, transport, [&] { window.read(0); }), .incoming = incoming});
  } else if (chosen.kind == Kind::kWrite) {
    session.measure(
        {.run = repeat_on_leader(session, transport, [&] { window.write(0); }), .incoming = incoming});
  } else if (chosen.kind == Kind::kKeys) {
    Random random;
    std::uint32_t region = 0;
    std::uint32_t next = 0;
    const auto verify = [&] {
      if (!session.leads()) return;
      require(buffer.word(region % parts) == Buffer::pattern_word(session.peer_pattern(), region % parts),
              "read the wrong region");
    };
    const auto read_any = [&] {
      region = std::exchange(next, random.below(chosen.count));
      window.expect(next);
      window.read(region);
    };
    const auto read_each = [&] {
      for (region = 0; region < chosen.count; ++region) window.read(region);
    };
    repeat_on_leader(session, transport, read_each)(1);  // a key's first use is not a look-up
    session.measure({.run = repeat_on_leader(session, transport, read_any), .verify = verify});
  } else {
    std::uint64_t additions = 0;
    const auto add = [&] {
      window.fetch_add();
      ++additions;
    };
    const auto verify = [&] {
      if (session.leads()) require(buffer.word(0) + 1 == additions, "fetched the wrong value");
    };
    session.measure({.run = repeat_on_leader(session, transport, add), .verify = verify});
  }
  window.close();
}

}  // namespace weft::bench
