// fi_rma(3).
#include "api/remote.hpp"
#include "proto/short_request.hpp"

namespace weft::api {
namespace {

using Flags = std::uint64_t;
using Word = std::uint64_t;

[[gnu::noinline]] ssize_t transfer_pieces(Engine& engine, const fi_msg_rma& message, Flags flags) {
  const Pieces local = checked_pieces(message.msg_iov, message.iov_count);
  require_injectable(flags, local.size());
  const RemotePieces remote = checked_remote(message.rma_iov, message.rma_iov_count, local.size(),
                                             [](const fi_rma_iov& piece) { return piece.len; });
  return start_rma(engine, {message.addr, message.context, flags, message.data}, local, remote);
}

[[gnu::always_inline]] inline bool transfer_at_once(Engine& engine, const fi_msg_rma& message, Flags flags) {
  if (!is_single(message.msg_iov, message.iov_count) || !is_single(message.rma_iov, message.rma_iov_count))
    return false;
  const auto [start, size] = *message.msg_iov;
  const fi_rma_iov& remote = *message.rma_iov;
  if (start == nullptr || size > std::min(remote.len, limits::kInjectSize)) return false;
  const bool reads = (flags & FI_READ) != 0;
  return request_at_once(engine, {message.addr, message.context, flags, message.data},
                         reads ? wire::Kind::read : wire::Kind::write, 0, {remote.addr, size, remote.key},
                         Bytes(static_cast<std::byte*>(start), reads ? 0 : size), reads ? start : nullptr);
}

/// `direction` is FI_READ or FI_WRITE.
[[gnu::always_inline]] inline ssize_t transfer(fid_ep* ep, const fi_msg_rma* given, Flags given_flags,
                                               Flags direction, bool inject_call = false) noexcept {
  return on_engine(
      ep, [&](Engine & engine) __attribute__((always_inline)) {
        const fi_msg_rma& message = required(given, "msg");
        Flags flags = remote_flags(engine, given_flags, inject_call) | FI_RMA | direction;
        if (direction == FI_READ) flags &= ~(FI_INJECT | FI_REMOTE_CQ_DATA);  // they apply to writes only
        return transfer_at_once(engine, message, flags) ? 0 : transfer_pieces(engine, message, flags);
      });
}

template <Flags kDirection>
ssize_t transfer_vector(fid_ep* ep, const iovec* pieces, void** /*desc*/, std::size_t count, fi_addr_t peer,
                        Word address, Word key, void* context) noexcept {
  const fi_rma_iov remote{address, SIZE_MAX, key};
  const fi_msg_rma message{pieces, nullptr, count, peer, &remote, 1, context};
  return transfer(ep, &message, ep_of(ep).transmit_flags, kDirection);
}

template <Flags kDirection, typename Void>
[[gnu::flatten]] ssize_t transfer_buffer(fid_ep* ep, Void* start, std::size_t size, void* /*desc*/,
                                         fi_addr_t peer, Word address, Word key, void* context) noexcept {
  const iovec piece{const_cast<void*>(start), size};
  return transfer_vector<kDirection>(ep, &piece, nullptr, 1, peer, address, key, context);
}

ssize_t write_buffer(fid_ep* ep, const void* start, const fi_rma_iov& remote, const Order& order,
                     bool inject_call) noexcept {
  const iovec piece{const_cast<void*>(start), remote.len};
  const fi_msg_rma message{&piece, nullptr, 1, order.destination, &remote, 1, order.context, order.data};
  return transfer(ep, &message, order.flags, FI_WRITE, inject_call);
}

}  // namespace

constinit fi_ops_rma rma_ops{
    .size = sizeof(fi_ops_rma),
    .read = transfer_buffer<FI_READ, void>,
    .readv = transfer_vector<FI_READ>,
    .readmsg = [](fid_ep* ep, const fi_msg_rma* message,
                  Flags flags) { return transfer(ep, message, flags, FI_READ); },
    .write = transfer_buffer<FI_WRITE, const void>,
    .writev = transfer_vector<FI_WRITE>,
    .writemsg = [](fid_ep* ep, const fi_msg_rma* message,
                   Flags flags) { return transfer(ep, message, flags, FI_WRITE); },
    .inject =
        [](fid_ep* ep, const void* start, std::size_t size, fi_addr_t peer, Word address, Word key) {
          return write_buffer(ep, start, {address, size, key}, {peer, nullptr, 0, 0}, true);
        },
    .writedata =
        [](fid_ep* ep, const void* start, std::size_t size, void*, Word data, fi_addr_t peer, Word address,
           Word key, void* context) {
          const Flags flags = ep_of(ep).transmit_flags | FI_REMOTE_CQ_DATA;
          return write_buffer(ep, start, {address, size, key}, {peer, context, flags, data}, false);
        },
    .injectdata =
        [](fid_ep* ep, const void* start, std::size_t size, Word data, fi_addr_t peer, Word address,
           Word key) {
          return write_buffer(ep, start, {address, size, key}, {peer, nullptr, FI_REMOTE_CQ_DATA, data},
                              true);
        }};

}  // namespace weft::api
