#include "fabric/floor.hpp"

#include "cases/messages.hpp"
#include "cases/wake_up.hpp"
#include "fabric/bare_transport.hpp"

namespace weft::bench {
namespace {

/// A one-sided operation needs at least a request and a reply, one of which carries the data.
void request_and_reply(Session& session, BareTransport& transport, std::size_t request, std::size_t reply) {
  Buffer out = session.payload(session.leads() ? request : reply);
  Buffer in(session.leads() ? reply : request);
  const auto ask = [&] {
    transport.send(out.data(), request, kPayload);
    transport.receive(in.data(), reply, kPayload);
  };
  const auto answer = [&] {
    transport.receive(in.data(), request, kPayload);
    transport.send(out.data(), reply, kPayload);
  };
  session.measure({.run = session.repeat(ask, answer), .incoming = &in});
}

void wake_from_semaphore(Session& session, BareTransport& transport) {
  const auto ring = [&](Buffer& out) {
    transport.send(out.data(), out.size(), kPayload);
    session.board().wake_follower();
  };
  const auto sleep_and_receive = [&](Buffer& in) {
    session.board().sleep_until_woken();
    transport.receive(in.data(), in.size(), kPayload);
  };
  wake_up(session, transport, ring, sleep_and_receive);
}

/// Whether an answer can go in the slots of its question. That pays while they stay in the cache.
bool alternates(const Case& chosen) {
  constexpr std::array kKinds{Kind::kLatency, Kind::kUnaligned, Kind::kRewritten, Kind::kNewBuffer,
                              Kind::kVector};
  return chosen.bytes <= std::size_t{256} << 10 && std::ranges::find(kKinds, chosen.kind) != kKinds.end();
}

}  // namespace

void run_floor(Session& session, const Case& chosen) {
  const Stopwatch watch;
  BareTransport transport(session, alternates(chosen));
  session.keep_progressing([] {});
  if (run_message_case(session, transport, chosen)) return;
  switch (chosen.kind) {
    case Kind::kRead:
    case Kind::kKeys:
    case Kind::kFetchAdd:
      return request_and_reply(session, transport, 8, chosen.bytes);
    case Kind::kWrite:
      return request_and_reply(session, transport, chosen.bytes, 0);
    case Kind::kMultiReceive:
    case Kind::kSenders:
    case Kind::kUnexpectedRandom:
      return stream(session, transport, chosen);
    case Kind::kWakeUp:
      return wake_from_semaphore(session, transport);
    case Kind::kStartup:
      return session.report_once(watch.elapsed());
    default:
      return latency(session, transport, chosen.bytes);
  }
}

}  // namespace weft::bench
