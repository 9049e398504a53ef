#include "traffic.hpp"

#include "base/limits.hpp"

namespace weft::sim {
namespace {

using Kind = Call::Kind;

fi_addr_t address_of(const Call& call) {
  return call.peer == kAnyNode ? FI_ADDR_UNSPEC : static_cast<fi_addr_t>(call.peer);
}

ssize_t issue_message(fid_ep* ep, const Call& call, std::span<const iovec> pieces) {
  const fi_addr_t peer = address_of(call);
  const fi_msg_tagged tagged{pieces.data(), nullptr,     pieces.size(),  peer,
                             call.tag,      call.ignore, call.context(), call.number};
  const fi_msg plain{pieces.data(), nullptr, pieces.size(), peer, call.context(), call.number};
  void* const start = pieces[0].iov_base;
  const bool simple = call.flags == 0 && pieces.size() == 1;
  if (call.receives()) {
    if (!call.tagged) return fi_recvmsg(ep, &plain, call.flags);
    if (!simple) return fi_trecvmsg(ep, &tagged, call.flags);
    return fi_trecv(ep, start, call.size, nullptr, peer, call.tag, call.ignore, call.context());
  }
  if (call.unattended) {
    return call.tagged ? fi_tinjectdata(ep, start, call.size, call.number, peer, call.tag)
                       : fi_injectdata(ep, start, call.size, call.number, peer);
  }
  if (!call.tagged) return fi_sendmsg(ep, &plain, call.flags | FI_REMOTE_CQ_DATA);
  if (!simple) return fi_tsendmsg(ep, &tagged, call.flags | FI_REMOTE_CQ_DATA);
  return fi_tsenddata(ep, start, call.size, nullptr, call.number, peer, call.tag, call.context());
}

ssize_t issue_access(fid_ep* ep, const Call& call, std::span<const iovec> pieces) {
  const fi_addr_t peer = address_of(call);
  void* const start = pieces[0].iov_base;
  const std::size_t cut = call.number % 3 == 0 ? call.size / 3 : 0;
  if (call.kind == Kind::atomic) {
    if (call.unattended)
      return fi_inject_atomic(ep, start, call.size, peer, call.place, kKey, FI_UINT8, FI_SUM);
    // The old values replace the operands, which have left by then.
    fi_ioc local{start, call.size};
    const std::array<fi_rma_ioc, 2> remote{
        {{call.place, cut, kKey}, {call.place + cut, call.size - cut, kKey}}};
    const fi_msg_atomic atomic{&local, nullptr, 1, peer, remote.data(), 2, FI_UINT8, FI_SUM, call.context()};
    return (call.flags & FI_READ) != 0 ? fi_fetch_atomicmsg(ep, &atomic, &local, nullptr, 1, call.flags)
                                       : fi_atomicmsg(ep, &atomic, call.flags);
  }
  if (call.unattended) return fi_inject_write(ep, start, call.size, peer, call.place, kKey);
  const std::array<fi_rma_iov, 2> remote{
      {{call.place, cut, kKey}, {call.place + cut, call.size - cut, kKey}}};
  const fi_msg_rma rma{pieces.data(), nullptr, pieces.size(), peer, remote.data(), 2, call.context()};
  return call.kind == Kind::read ? fi_readmsg(ep, &rma, call.flags) : fi_writemsg(ep, &rma, call.flags);
}

}  // namespace

std::size_t Traffic::some_size(std::size_t most) {
  return random_.below((most >> random_.pick({0, 0, 2, 4, 6, 9})) + 1);
}

std::uint64_t Traffic::some_flags(std::size_t size) {
  std::uint64_t flags = random_.pick<std::uint64_t>(
      {0, 0, 0, FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE});
  if (size <= limits::kInjectSize && random_.one_in(4)) flags |= FI_INJECT;
  if (random_.one_in(24)) flags |= FI_FENCE;
  return flags;
}

ssize_t Traffic::issue(Call& call) {
  std::uint8_t* const start = call.memory.data();
  const std::size_t half = call.turn / 2;
  const std::array<iovec, 3> pieces{
      {{start + call.turn, call.size - call.turn}, {start, half}, {start + half, call.turn - half}}};
  const std::span used(pieces.data(), call.turn == 0 ? 1 : pieces.size());
  return enter_(call.node, [&](fid_ep* ep) {
    return call.kind >= Kind::write ? issue_access(ep, call, used) : issue_message(ep, call, used);
  });
}

Call& Traffic::post(Call call) {
  const bool may_be_vector =
      !call.unattended && call.kind != Kind::multi_receive && call.kind != Kind::atomic;
  if (may_be_vector && random_.one_in(3)) call.turn = random_.below(call.size + 1);
  Call& prepared = checker_.prepare(std::move(call));
  checker_.posted(issue(prepared));
  return prepared;
}

Call Traffic::message(Kind kind, int node, int peer, std::size_t most) {
  Call call{.kind = kind, .node = node, .peer = peer, .size = some_size(most)};
  call.tagged = kind == Kind::peek || !random_.one_in(3);
  if (call.tagged) call.tag = random_.below(4);
  if (call.tagged && call.receives()) call.ignore = random_.pick<std::uint64_t>({0, 1, 2, ~0ULL});
  if (call.receives() && random_.one_in(2)) call.peer = kAnyNode;
  return call;
}

void Traffic::send(int node, int peer) {
  Call call = message(Kind::send, node, peer, largest_);
  call.flags = some_flags(call.size);
  post(std::move(call));
}

void Traffic::inject(int node, int peer) {
  Call call = message(Kind::send, node, peer, limits::kInjectSize);
  call.unattended = true;
  post(std::move(call));
}

void Traffic::receive(int node, int peer) {
  Call call = message(Kind::receive, node, peer, largest_);
  if (!random_.one_in(4)) call.size = largest_;
  if (!call.tagged && random_.one_in(3)) {
    call.kind = Kind::multi_receive;
    call.flags = FI_MULTI_RECV;
  }
  post(std::move(call));
}

Call& Traffic::receive_any(int node, bool tagged) {
  return post({.kind = Kind::receive,
               .node = node,
               .peer = kAnyNode,
               .size = largest_,
               .tagged = tagged,
               .ignore = ~0ULL});
}

void Traffic::peek(int node, int peer) {
  Call call = message(Kind::peek, node, peer, largest_);
  call.flags = FI_PEEK | random_.pick<std::uint64_t>({0, FI_CLAIM, FI_CLAIM, FI_DISCARD});
  post(std::move(call));
}

void Traffic::redeem(Call& call) {
  if (call.kind != Kind::peek || call.claimed == nullptr || checker_.fates[call.node].closed) return;
  call.kind = Kind::receive;
  call.flags = FI_CLAIM | (random_.one_in(4) ? FI_DISCARD : 0);
  call.done = issue(call) != 0;
  if (call.done) call.kind = Kind::peek;
}

void Traffic::access(int node, int peer) {
  Call call{.kind = random_.pick({Kind::write, Kind::write, Kind::read, Kind::atomic}),
            .node = node,
            .peer = peer,
            .size = some_size(largest_),
            .place = used_places_[peer]};
  if (call.place + call.size > checker_.fates[peer].memory.size()) return;
  used_places_[peer] += call.size;
  call.flags = some_flags(call.size);
  if (call.kind == Kind::read || (call.kind == Kind::atomic && random_.one_in(2))) {
    call.flags = (call.flags & ~FI_INJECT) | FI_READ;
  } else if (call.size <= limits::kInjectSize && random_.one_in(4)) {
    call.unattended = true;
    call.flags = 0;
  }
  const Call& made = post(std::move(call));
  if (made.kind != Kind::write || made.done || !random_.one_in(3)) return;
  post({.kind = Kind::read,
        .node = node,
        .peer = peer,
        .flags = FI_FENCE,
        .size = made.size,
        .place = made.place,
        .follows = &made});
}

}  // namespace weft::sim
