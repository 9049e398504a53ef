// fi_msg(3) and fi_tagged(3). An untagged message is one with tag 0 in a mailbox of its own.
#include "api/ep.hpp"
#include "proto/receive.hpp"
#include "proto/send.hpp"

namespace weft::api {
namespace {

using Flags = std::uint64_t;
using Tag = std::uint64_t;

[[gnu::always_inline]] inline ssize_t send_buffer(fid_ep* ep, const void* start, std::size_t size,
                                                  fi_addr_t to, Tag tag, std::uint64_t data, void* context,
                                                  Flags flags) noexcept {
  return on_engine(
      ep, [&](Engine & engine) __attribute__((always_inline)) {
        require_injectable(flags, size);
        require_buffer(start, size);
        const Bytes payload(static_cast<const std::byte*>(start), size);
        const Flags effective = (flags & kUnattended) != 0 ? flags : engine.transmits.effective(flags);
        if (send_at_once(engine, to, payload, tag, data, context, effective)) [[likely]]
          return ssize_t{0};
        return send_later(engine, {to, context, effective | FI_SEND, data}, payload, tag);
      });
}

ssize_t send_vector(fid_ep* ep, const fi_msg_tagged& message, Flags flags, Flags kind) noexcept {
  return on_engine(ep, [&](Engine& engine) {
    const Pieces payload = checked_pieces(message.msg_iov, message.iov_count);
    require_injectable(flags, payload.size());
    const Flags effective = engine.transmits.effective(checked_transmit_flags(flags)) | kind | FI_SEND;
    return send_message(engine, {message.addr, message.context, effective, message.data}, payload,
                        message.tag);
  });
}

/// `kKind` is FI_MSG or FI_TAGGED.
template <Flags kKind>
Flags receive_defaults(fid_ep* ep) noexcept {
  return ep_of(ep).receive_flags & (kKind == FI_MSG ? offer::kReceiveFlags : FI_COMPLETION);
}

/// It has the arguments of fi_trecv, so that receive_buffer() can jump here.
template <Flags kKind>
[[gnu::noinline]] ssize_t receive_buffer_with_care(fid_ep* ep, void* start, std::size_t size, void* /*desc*/,
                                                   fi_addr_t from, Tag tag, Tag ignore,
                                                   void* context) noexcept {
  return on_engine(ep, [&](Engine& engine) {
    require_buffer(start, size);
    const Flags flags = engine.receives.effective(receive_defaults<kKind>(ep)) | kKind;
    if (post_at_once(engine, from, tag, ignore, context, flags, start, size)) return ssize_t{0};
    return post_receive(engine, from, tag, ignore, context, flags, Pieces(start, size));
  });
}

template <Flags kKind>
ssize_t receive_buffer(fid_ep* ep, void* start, std::size_t size, void* desc, fi_addr_t from, Tag tag,
                       Tag ignore, void* context) noexcept {
  if (Engine* const engine = ep_of(ep).endpoint->unguarded_engine();
      engine != nullptr && plausible(start, size)) {
    const Flags flags = engine->receives.effective(receive_defaults<kKind>(ep)) | kKind;
    if (post_at_once(*engine, from, tag, ignore, context, flags, start, size)) [[likely]]
      return 0;
  }
  return receive_buffer_with_care<kKind>(ep, start, size, desc, from, tag, ignore, context);
}

ssize_t receive_vector(fid_ep* ep, const fi_msg_tagged& message, Flags given, Flags kind) noexcept {
  return on_engine(ep, [&](Engine& engine) {
    constexpr Flags kIgnored = kIdleFlags | FI_REMOTE_CQ_DATA | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE;
    require_flags(given, kIgnored | FI_COMPLETION |
                             (kind == FI_TAGGED ? FI_PEEK | FI_CLAIM | FI_DISCARD : FI_MULTI_RECV));
    const Flags flags = engine.receives.effective(given & ~kIgnored) | kind;
    const bool discards = (flags & FI_DISCARD) != 0;
    if (discards && ((flags & FI_PEEK) != 0) == ((flags & FI_CLAIM) != 0)) {
      refuse(FI_EBADFLAGS, "FI_DISCARD goes with either FI_PEEK or FI_CLAIM");
    }
    if ((flags & FI_PEEK) != 0)
      return peek(engine, message.addr, message.tag, message.ignore, message.context, flags);

    const Pieces buffer = discards ? Pieces() : checked_pieces(message.msg_iov, message.iov_count);
    if ((flags & FI_CLAIM) != 0) return receive_claimed(engine, message.context, flags, buffer);
    if ((flags & FI_MULTI_RECV) != 0 && message.iov_count != 1)
      refuse(FI_EINVAL, "a multi-receive buffer is one piece");
    if (message.iov_count == 1 && post_at_once(engine, message.addr, message.tag, message.ignore,
                                               message.context, flags, buffer.start(), buffer.size()))
      return ssize_t{0};
    return post_receive(engine, message.addr, message.tag, message.ignore, message.context, flags, buffer);
  });
}

/// The mask changes nothing, but lets the compiler drop the tests for flags that cannot be set.
Flags transmit_defaults(fid_ep* ep) noexcept { return ep_of(ep).transmit_flags & offer::kTransmitFlags; }

fi_msg_tagged with_tag(const fi_msg& message) noexcept {
  return {message.msg_iov, message.desc, message.iov_count, message.addr, 0, 0,
          message.context, message.data};
}

}  // namespace

constinit fi_ops_msg message_ops{
    .size = sizeof(fi_ops_msg),
    .recv =
        [](fid_ep* ep, void* start, std::size_t size, void*, fi_addr_t from, void* context) {
          return receive_buffer<FI_MSG>(ep, start, size, nullptr, from, 0, 0, context);
        },
    .recvv =
        [](fid_ep* ep, const iovec* pieces, void**, std::size_t count, fi_addr_t from, void* context) {
          return receive_vector(ep, {pieces, nullptr, count, from, 0, 0, context},
                                receive_defaults<FI_MSG>(ep), FI_MSG);
        },
    .recvmsg =
        [](fid_ep* ep, const fi_msg* message, Flags flags) {
          return guarded(
              [&] { return receive_vector(ep, with_tag(required(message, "msg")), flags, FI_MSG); });
        },
    .send =
        [](fid_ep* ep, const void* start, std::size_t size, void*, fi_addr_t to, void* context) {
          return send_buffer(ep, start, size, to, 0, 0, context, FI_MSG | transmit_defaults(ep));
        },
    .sendv =
        [](fid_ep* ep, const iovec* pieces, void**, std::size_t count, fi_addr_t to, void* context) {
          return send_vector(ep, {pieces, nullptr, count, to, 0, 0, context}, transmit_defaults(ep), FI_MSG);
        },
    .sendmsg =
        [](fid_ep* ep, const fi_msg* message, Flags flags) {
          return guarded([&] { return send_vector(ep, with_tag(required(message, "msg")), flags, FI_MSG); });
        },
    .inject =
        [](fid_ep* ep, const void* start, std::size_t size, fi_addr_t to) {
          return send_buffer(ep, start, size, to, 0, 0, nullptr, FI_MSG | kInjectCall);
        },
    .senddata =
        [](fid_ep* ep, const void* start, std::size_t size, void*, std::uint64_t data, fi_addr_t to,
           void* context) {
          return send_buffer(ep, start, size, to, 0, data, context,
                             FI_MSG | FI_REMOTE_CQ_DATA | transmit_defaults(ep));
        },
    .injectdata =
        [](fid_ep* ep, const void* start, std::size_t size, std::uint64_t data, fi_addr_t to) {
          return send_buffer(ep, start, size, to, 0, data, nullptr, FI_MSG | FI_REMOTE_CQ_DATA | kInjectCall);
        }};

constinit fi_ops_tagged tagged_ops{
    .size = sizeof(fi_ops_tagged),
    .recv = receive_buffer<FI_TAGGED>,
    .recvv =
        [](fid_ep* ep, const iovec* pieces, void**, std::size_t count, fi_addr_t from, Tag tag, Tag ignore,
           void* context) {
          return receive_vector(ep, {pieces, nullptr, count, from, tag, ignore, context},
                                receive_defaults<FI_TAGGED>(ep), FI_TAGGED);
        },
    .recvmsg =
        [](fid_ep* ep, const fi_msg_tagged* message, Flags flags) {
          return guarded([&] { return receive_vector(ep, required(message, "msg"), flags, FI_TAGGED); });
        },
    .send =
        [](fid_ep* ep, const void* start, std::size_t size, void*, fi_addr_t to, Tag tag, void* context) {
          return send_buffer(ep, start, size, to, tag, 0, context, FI_TAGGED | transmit_defaults(ep));
        },
    .sendv =
        [](fid_ep* ep, const iovec* pieces, void**, std::size_t count, fi_addr_t to, Tag tag, void* context) {
          return send_vector(ep, {pieces, nullptr, count, to, tag, 0, context}, transmit_defaults(ep),
                             FI_TAGGED);
        },
    .sendmsg =
        [](fid_ep* ep, const fi_msg_tagged* message, Flags flags) {
          return guarded([&] { return send_vector(ep, required(message, "msg"), flags, FI_TAGGED); });
        },
    .inject =
        [](fid_ep* ep, const void* start, std::size_t size, fi_addr_t to, Tag tag) {
          return send_buffer(ep, start, size, to, tag, 0, nullptr, FI_TAGGED | kInjectCall);
        },
    .senddata =
        [](fid_ep* ep, const void* start, std::size_t size, void*, std::uint64_t data, fi_addr_t to, Tag tag,
           void* context) {
          return send_buffer(ep, start, size, to, tag, data, context,
                             FI_TAGGED | FI_REMOTE_CQ_DATA | transmit_defaults(ep));
        },
    .injectdata =
        [](fid_ep* ep, const void* start, std::size_t size, std::uint64_t data, fi_addr_t to, Tag tag) {
          return send_buffer(ep, start, size, to, tag, data, nullptr,
                             FI_TAGGED | FI_REMOTE_CQ_DATA | kInjectCall);
        }};

}  // namespace weft::api
