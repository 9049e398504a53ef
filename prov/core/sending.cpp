// Handing frames and the link's own messages to the provider.
#include <algorithm>
#include <bit>

#include "exchange.hpp"

namespace weft::core {
namespace {

using namespace std::chrono_literals;

/// Keeps one stopped peer from taking all of the provider's transmit queue.
constexpr std::size_t kBuffersPerChannel = 64;
/// From this size, a look at the provider costs less than copying to a buffer that has left the cache.
constexpr std::size_t kWorthReclaiming = std::size_t{16} << 10;

template <typename Payload>
std::size_t put(std::byte* place, const Payload& payload) noexcept {
  std::memcpy(place, &payload, sizeof payload);
  return sizeof payload;
}

wire::Header header_for(const Conversation& channel, wire::Kind kind, std::size_t payload_size) noexcept {
  return {channel.token, static_cast<std::uint32_t>(payload_size), static_cast<std::uint32_t>(kind),
          channel.outflow.sent(), channel.inflow.credit()};
}

}  // namespace

bool Exchange::inject(Conversation& channel, Head head, Bytes body, Urgency urgency) noexcept {
  const std::size_t size = head.size_bytes() + body.size();
  if (sizeof(wire::Header) + size > port_.inject_size() || channel.state != State::open ||
      channel.owed != 0 || channel.bundle != nullptr || !channel.unsent.empty() ||
      !channel.outflow.admits(size, urgency)) {
    return false;
  }
  std::array<std::byte, Port::kLargestInject> message;
  wire::write_frame(message.data() + put(message.data(), header_for(channel, wire::Kind::frame, size)), head,
                    body);
  if (!port_.inject({message.data(), sizeof(wire::Header) + size}, channel.route)) return false;
  channel.outflow.spend(size);
  channel.outflow.count_sent();
  channel.inflow.count_credit_sent();
  return true;
}

[[gnu::noinline]] bool Exchange::accept(Conversation& channel, Head head, Bytes body,
                                        Urgency urgency) noexcept {
  seal(channel);
  const std::size_t size = head.size_bytes() + body.size();
  Buffer* const buffer = begin_message(channel, size, size, urgency);
  if (buffer == nullptr) return false;
  buffer->bundled = false;
  wire::write_frame(buffer->message + sizeof(wire::Header), head, body);
  submit(*buffer);
  return true;
}

Buffer* Exchange::begin_message(Conversation& channel, std::size_t size, std::size_t room,
                                Urgency urgency) noexcept {
  // A sleeper would miss what this takes from the provider.
  if (room >= kWorthReclaiming && channel.sending != 0 && domain_.choice.plain_tcp() && !port_.listening()) {
    take_completions(Frames::put_off);
  }
  const std::size_t most_buffers = kBuffersPerChannel + (urgency == Urgency::reply ? kReplyReserve : 0);
  if (!channel.live() || channel.buffers >= most_buffers || !channel.outflow.admits(size, urgency))
    return nullptr;
  try {
    Buffer& buffer = port_.buffers().take(sizeof(wire::Header) + room);
    buffer.channel = &channel;
    buffer.payload_size = size;
    channel.outflow.spend(size);
    ++channel.buffers;
    return &buffer;
  } catch (const std::exception& failure) {
    end_for(channel, failure);
    return nullptr;
  }
}

void Exchange::submit(Buffer& buffer) noexcept {
  Conversation& channel = *buffer.channel;
  const bool behind_others = !channel.unsent.empty();
  channel.unsent.push_back(buffer);
  if (!behind_others) flush(channel);
}

void Exchange::flush(Conversation& channel) noexcept {
  if (channel.state == State::ending) return;
  bool done = false;
  try {
    done = flush_owed(channel) && flush_frames(channel) && flush_reads(channel);
  } catch (const std::exception& failure) {
    end_for(channel, failure);
  }
  if (channel.state == State::ending) return;

  if (done) {
    channel.unlink();
  } else if (!channel.is_linked()) {
    channel.retry_at = channel.blocked_since = control_.now();
    blocked_.push_back(channel);
  }
}

void Exchange::retry_blocked() noexcept {
  // Each try at a dead peer may cost the provider a connection attempt, so tries grow further apart.
  const Control::Clock::time_point now = control_.now();
  for (auto next = blocked_.begin(); next != blocked_.end();) {
    Conversation& channel = *next++;
    if (now < channel.retry_at) continue;
    channel.retry_at = now + std::min<Control::Clock::duration>((now - channel.blocked_since) / 8, 50ms);
    const std::size_t buffers = channel.buffers;
    const Count sent = channel.outflow.sent();
    flush(channel);
    if (channel.outflow.sent() != sent) channel.retry_at = channel.blocked_since = now;
    if (channel.buffers < buffers) {
      news_ = true;
      stir();
    }
  }
}

bool Exchange::flush_owed(Conversation& channel) {
  while (channel.owed != 0) {
    const auto kind = static_cast<wire::Kind>(std::countr_zero(channel.owed));
    if (kind == wire::Kind::lane) port_.open_lane();
    Buffer& buffer = port_.buffers().take(sizeof(wire::Header) + sizeof(wire::Greeting));
    buffer.payload_size = write_payload(channel, kind, buffer.message + sizeof(wire::Header));
    if (!post(channel, buffer, kind)) {
      port_.buffers().give_back(buffer);
      return false;
    }
    ++channel.buffers;
    channel.owed &= ~Conversation::bit(kind);
  }
  return true;
}

bool Exchange::flush_frames(Conversation& channel) noexcept {
  while (channel.state == State::open && !channel.unsent.empty()) {
    auto& buffer = static_cast<Buffer&>(pop(channel.unsent));
    if (!post(channel, buffer, buffer.bundled ? wire::Kind::bundle : wire::Kind::frame)) {
      channel.unsent.push_front(buffer);
      return false;
    }
    channel.outflow.count_sent();
  }
  return true;
}

std::size_t Exchange::write_payload(Conversation& channel, wire::Kind kind, std::byte* payload) {
  const wire::Welcome terms{channel.serial, domain_.choice.capacity};
  switch (kind) {
    case wire::Kind::hello:
    case wire::Kind::ping: {
      std::uint64_t oldest = channel.serial;
      for (auto [other, last] = by_peer_.equal_range(channel.peer.id); other != last; ++other) {
        if (other->second->live()) oldest = std::min(oldest, other->second->serial);
      }
      return put(payload, wire::Greeting{self_, channel.peer.id, terms, oldest});
    }
    case wire::Kind::welcome:
      return put(payload, terms);
    case wire::Kind::status:
      return put(payload, wire::Status{channel.inflow.expected()});
    case wire::Kind::lane:
      return put(payload, port_.open_lane());
    default:
      return 0;
  }
}

bool Exchange::post(Conversation& channel, Buffer& buffer, wire::Kind kind) noexcept {
  put(buffer.message, header_for(channel, kind, buffer.payload_size));
  buffer.channel = &channel;
  const long result = port_.send(buffer, channel.route);
  if (result == -FI_EAGAIN) {
    if (channel.sending == 0) channel.vigil.disconnected = true;
    return false;
  }
  if (result < 0) {
    end(channel, static_cast<int>(-result), "the provider refused a send", Outlook::peer_may_live);
    return false;
  }

  channel.inflow.count_credit_sent();
  ++channel.sending;
  return true;
}

void Exchange::on_sent(Buffer& buffer, int error) noexcept {
  Conversation& channel = *buffer.channel;
  --channel.sending;
  --channel.buffers;
  port_.buffers().give_back(buffer);
  // Providers flush a broken connection with FI_ECANCELED, which our caller would take for its own doing.
  if (error != 0 && !channel.vigil.repeats_hello)
    end(channel, error == FI_ECANCELED ? FI_ECONNRESET : error, "a send failed", Outlook::peer_gone);
}

}  // namespace weft::core
