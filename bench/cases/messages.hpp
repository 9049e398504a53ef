// Latency and streams, with empty queues.
#pragma once

#include <algorithm>
#include <vector>

#include "cases/catalogue.hpp"
#include "cases/transport.hpp"
#include "worker/session.hpp"

namespace weft::bench {

inline constexpr std::size_t kWindow = 64;

/// Times half a round trip.
template <typename Send, typename Receive>
void ping_pong(Session& session, Buffer& incoming, Send send, Receive receive) {
  const auto lead = [&] {
    send();
    receive();
  };
  const auto follow = [&] {
    receive();
    send();
  };
  session.measure({.operations = 2, .run = session.repeat(lead, follow), .incoming = &incoming});
}

template <Transport T>
void latency(Session& session, T& transport, std::size_t bytes, bool aligned = true) {
  Buffer out = session.payload(bytes, aligned ? 0 : 1);
  Buffer in(bytes, aligned ? 0 : 3);
  ping_pong(
      session, in, [&] { transport.send(out.data(), bytes, kPayload); },
      [&] { transport.receive(in.data(), bytes, kPayload); });
}

/// The sender writes each message just before sending it; if `renew`, both sides map new pages for each.
template <Transport T>
void latency_of_fresh_data(Session& session, T& transport, std::size_t bytes, bool renew) {
  Buffer out(bytes);
  Buffer in(bytes);
  const auto send = [&] {
    if (renew) out = Buffer(bytes);
    out.fill(session.own_pattern());
    transport.send(out.data(), bytes, kPayload);
  };
  const auto receive = [&] {
    if (renew) in = Buffer(bytes);
    transport.receive(in.data(), bytes, kPayload);
  };
  ping_pong(session, in, send, receive);
}

/// Backwards, so that no library can merge the pieces.
inline Pieces split_backwards(const Buffer& buffer) {
  Pieces pieces;
  const std::size_t length = buffer.size() / pieces.size();
  std::byte* end = buffer.data() + buffer.size();
  for (iovec& piece : pieces) piece = {end -= length, length};
  return pieces;
}

template <Transport T>
void latency_of_vectors(Session& session, T& transport, std::size_t bytes) {
  Buffer out = session.payload(bytes);
  Buffer in(bytes);
  typename T::Vector gather(transport, split_backwards(out));
  typename T::Vector scatter(transport, split_backwards(in));
  ping_pong(
      session, in, [&] { transport.send(gather, kPayload); }, [&] { transport.receive(scatter, kPayload); });
}

/// Windows of messages, each acknowledged by the receiver. Times one message.
template <Transport T>
void stream(Session& session, T& transport, const Case& chosen) {
  // Beyond this a window alone would outlast many batches.
  constexpr std::size_t kWindowBytes = std::size_t{64} << 20;
  const std::size_t bytes = chosen.bytes;
  const std::size_t window = std::min(kWindow, kWindowBytes / std::max<std::size_t>(bytes, 1));
  const bool both_ways = chosen.kind == Kind::kBothWays;
  const bool sends = both_ways || session.leads();
  const bool receives = both_ways || !session.leads();

  std::vector<Envelope> sent(window, kPayload);
  if (chosen.kind == Kind::kManyTags) {
    for (std::uint32_t i = 0; i < window; ++i) {
      sent[i] = {.tag = kFirstFreeTag + i * 1021, .communicator = i % Envelope::kCommunicators};
    }
  }
  const std::vector<Envelope> expected(sent.rbegin(), sent.rend());

  Buffer out = session.payload(sends ? bytes : 0);
  Buffer in(receives ? bytes : 0);
  std::vector<typename T::Request> requests(both_ways ? 2 * window : window);
  const auto exchange_window = [&] {
    auto* request = requests.data();
    if (receives) {
      for (const Envelope& envelope : expected)
        transport.start_receive(*request++, in.data(), bytes, envelope);
    }
    if (sends) {
      for (const Envelope& envelope : sent) transport.start_send(*request++, out.data(), bytes, envelope);
    }
    transport.wait_all(requests);
    if (both_ways) return;
    if (sends) {
      await_signal(transport);
    } else {
      send_signal(transport);
    }
  };
  session.measure({.operations = requests.size(), .run = repeat(exchange_window), .incoming = &in});
}

/// Returns false if the case is not one of this file's.
template <Transport T>
bool run_message_case(Session& session, T& transport, const Case& chosen) {
  switch (chosen.kind) {
    case Kind::kLatency:
    case Kind::kUnaligned:
    case Kind::kSharedCore:
    case Kind::kThreadSafe:
      latency(session, transport, chosen.bytes, chosen.kind != Kind::kUnaligned);
      return true;
    case Kind::kRewritten:
    case Kind::kNewBuffer:
      latency_of_fresh_data(session, transport, chosen.bytes, chosen.kind == Kind::kNewBuffer);
      return true;
    case Kind::kVector:
      latency_of_vectors(session, transport, chosen.bytes);
      return true;
    case Kind::kStream:
    case Kind::kBothWays:
    case Kind::kManyTags:
      stream(session, transport, chosen);
      return true;
    default:
      return false;
  }
}

}  // namespace weft::bench
