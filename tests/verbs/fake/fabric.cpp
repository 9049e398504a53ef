// Work requests: posting them, routing them and running them at the peer.
#include <algorithm>
#include <cerrno>
#include <cstring>

#include "world.hpp"

namespace weft::fake {
namespace {

/// For the fields of a completion that an adapter leaves unset.
constexpr int kJunk = 0x5a;
constexpr std::uint32_t kPsnMask = 0xffffff;

struct Place {
  Adapter* adapter = nullptr;
  std::uint8_t port = 0;
};

ibv_wc completion_of(const Pair& pair, std::uint64_t id, ibv_wc_status status) {
  ibv_wc completion;
  std::memset(&completion, kJunk, sizeof completion);
  completion.wr_id = id;
  completion.status = status;
  completion.qp_num = pair.qp_num;
  return completion;
}

void complete_send(Pair& pair, const Work& work, ibv_wc_status status) {
  if (status == IBV_WC_SUCCESS && !work.signalled) return;
  ibv_wc completion = completion_of(pair, work.id, status);
  if (status == IBV_WC_SUCCESS) {
    completion.opcode = work.opcode == IBV_WR_SEND         ? IBV_WC_SEND
                        : work.opcode == IBV_WR_RDMA_WRITE ? IBV_WC_RDMA_WRITE
                                                           : IBV_WC_RDMA_READ;
  }
  static_cast<Queue*>(pair.send_cq)->push({completion, &pair, work.count});
}

void complete_receive(Pair& pair, const Receive& receive, ibv_wc_status status, std::size_t size = 0) {
  ibv_wc completion = completion_of(pair, receive.id, status);
  if (status == IBV_WC_SUCCESS) {
    completion.opcode = IBV_WC_RECV;
    completion.byte_len = static_cast<std::uint32_t>(size);
    completion.wc_flags = 0;
  }
  static_cast<Queue*>(pair.recv_cq)->push({completion, &pair});
}

std::uint16_t pkey_of(const Pair& pair) {
  const std::vector<std::uint16_t>& keys = pair.port().pkeys;
  return pair.attributes.pkey_index < keys.size() ? keys[pair.attributes.pkey_index] : 0;
}

bool has_gid(const PortSpec& port, const ibv_gid& wanted, ibv_gid_type type) {
  for (std::size_t index = 0; index < port.gids.size(); ++index) {
    const std::optional<ibv_gid> gid = gid_at(port, index);
    if (gid && port.gids[index].type == type && std::memcmp(gid->raw, wanted.raw, sizeof wanted.raw) == 0)
      return true;
  }
  return false;
}

Place route(const PortSpec& source, const ibv_ah_attr& path) {
  const bool global = path.is_global != 0;
  if (source.state != IBV_PORT_ACTIVE || (global && !gid_at(source, path.grh.sgid_index))) return {};
  for (Adapter& adapter : world().adapters) {
    std::uint8_t number = 0;
    for (const PortSpec& port : adapter.spec.ports) {
      ++number;
      if (port.state != IBV_PORT_ACTIVE || port.ethernet != source.ethernet || port.sm_lid != source.sm_lid)
        continue;
      if (!port.ethernet && path.dlid >> port.lmc != port.lid >> port.lmc) continue;
      if (global ? has_gid(port, path.grh.dgid, source.gids[path.grh.sgid_index].type) : !port.grh_required) {
        return {&adapter, number};
      }
    }
  }
  return {};
}

/// The queue pair that a packet gets to, if any.
Pair* addressee(const PortSpec& source, int node, std::uint16_t pkey, const ibv_ah_attr& path,
                std::uint32_t number) {
  const Place place = route(source, path);
  Pair* const pair = place.adapter != nullptr ? place.adapter->pairs.find(number) : nullptr;
  if (pair == nullptr || (pair->actual != IBV_QPS_RTR && pair->actual != IBV_QPS_RTS)) return nullptr;
  if (pair->attributes.port_num != place.port) return nullptr;
  if (world().cut_off.contains(node) || world().cut_off.contains(pair->node())) return nullptr;
  const std::uint16_t other = pkey_of(*pair);
  const bool one_partition =
      (pkey & 0x7fff) != 0 && ((pkey ^ other) & 0x7fff) == 0 && ((pkey | other) & 0x8000) != 0;
  return one_partition ? pair : nullptr;
}

std::uint16_t source_lid(const Pair& pair, const ibv_ah_attr& path) {
  return static_cast<std::uint16_t>(pair.port().lid | (path.src_path_bits & ((1 << pair.port().lmc) - 1)));
}

Pair* addressee(const Pair& pair) {
  return addressee(pair.port(), pair.node(), pkey_of(pair), pair.attributes.ah_attr,
                   pair.attributes.dest_qp_num);
}

/// The other end, if requests get there and answers get back.
Pair* partner(const Pair& pair) {
  Pair* const other = addressee(pair);
  if (other == nullptr || other->qp_type != IBV_QPT_RC || addressee(*other) != &pair) return nullptr;
  if (other->attributes.rq_psn != pair.attributes.sq_psn) return nullptr;
  if (!pair.port().ethernet && other->attributes.ah_attr.dlid != source_lid(pair, pair.attributes.ah_attr))
    return nullptr;
  if (other->attributes.path_mtu != pair.attributes.path_mtu) violation("the two ends' path MTUs differ");
  return other;
}

std::optional<Receive> take_receive(Pair& pair) {
  const auto take = [](auto& receives) -> std::optional<Receive> {
    if (receives.empty()) return std::nullopt;
    const Receive receive = receives.front();
    receives.pop_front();
    return receive;
  };
  if (pair.srq == nullptr) return take(pair.receives);
  const std::optional<Receive> receive = take(static_cast<SharedQueue*>(pair.srq)->receives);
  if (receive) --world().counters.shared_receives;
  return receive;
}

/// Puts `bytes` into a receive buffer, after `offset` bytes of junk.
bool fill(Pair& pair, const Receive& receive, std::size_t offset, std::span<const std::byte> bytes) {
  const ibv_sge& piece = receive.piece;
  std::byte* const buffer = resolve(pair.pd, piece.lkey, piece.addr, piece.length, IBV_ACCESS_LOCAL_WRITE);
  if (buffer == nullptr) violation("a posted receive buffer has lost its registration");
  if (buffer == nullptr || offset + bytes.size() > piece.length) {
    complete_receive(pair, receive, IBV_WC_LOC_LEN_ERR);
    enter_error(pair);
    return false;
  }
  std::memset(buffer, kJunk, offset);
  std::copy(bytes.begin(), bytes.end(), buffer + offset);
  complete_receive(pair, receive, IBV_WC_SUCCESS, offset + bytes.size());
  return true;
}

/// The local bytes of a request, or nothing if they are not registered as it needs.
std::optional<std::span<std::byte>> local_bytes(const Pair& pair, Work& work) {
  if (work.inlined || work.pieces.empty()) return std::span(work.bytes);
  const ibv_sge& piece = work.pieces.front();
  const unsigned rights = work.opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0;
  if (std::byte* const bytes = resolve(pair.pd, piece.lkey, piece.addr, piece.length, rights)) {
    return std::span(bytes, piece.length);
  }
  violation("a request's local buffer is not registered as it needs");
  return std::nullopt;
}

ibv_wc_status access_memory(const Pair& pair, Pair& other, const Work& work, std::span<std::byte> local) {
  const bool reads = work.opcode == IBV_WR_RDMA_READ;
  const unsigned right = reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
  const std::uint8_t reads_at_once = pair.attributes.max_rd_atomic;
  if (reads && (reads_at_once == 0 || reads_at_once > other.attributes.max_dest_rd_atomic)) {
    violation("more reads may be in flight than the peer serves");
  }
  std::byte* const remote = resolve(other.pd, work.remote_key, work.remote_address, local.size(), right);
  if ((other.attributes.qp_access_flags & right) == 0 || (remote == nullptr && !local.empty())) {
    static_cast<Context*>(other.context)->events.push({{.qp = &other}, IBV_EVENT_QP_ACCESS_ERR});
    enter_error(other);
    return IBV_WC_REM_ACCESS_ERR;
  }
  if (!local.empty())
    std::memmove(reads ? local.data() : remote, reads ? remote : local.data(), local.size());
  return IBV_WC_SUCCESS;
}

/// Returns nothing while the peer has no receive buffer.
std::optional<ibv_wc_status> run(Pair& pair, Work& work) {
  const std::optional<std::span<std::byte>> local = local_bytes(pair, work);
  if (!local) return IBV_WC_LOC_PROT_ERR;
  if (local->size() > 1 << 30) return IBV_WC_LOC_LEN_ERR;
  Pair* const other = partner(pair);
  if (other == nullptr) return IBV_WC_RETRY_EXC_ERR;

  ibv_wc_status status = IBV_WC_SUCCESS;
  if (work.opcode != IBV_WR_SEND) {
    status = access_memory(pair, *other, work, *local);
  } else if (const std::optional<Receive> receive = take_receive(*other)) {
    if (!fill(*other, *receive, 0, *local)) status = IBV_WC_REM_INV_REQ_ERR;
  } else {
    return pair.attributes.rnr_retry == 7 ? std::nullopt : std::optional(IBV_WC_RNR_RETRY_EXC_ERR);
  }
  other->attributes.rq_psn = pair.attributes.sq_psn = (pair.attributes.sq_psn + 1) & kPsnMask;
  return status;
}

void set_turn(Pair& pair, Pair::Turn turn) {
  if (pair.turn == turn) return;
  const auto list_for = [](Pair::Turn which) {
    return which == Pair::Turn::runnable ? &world().runnable : &world().waiting;
  };
  if (pair.turn != Pair::Turn::none) std::erase(*list_for(pair.turn), &pair);
  if (turn != Pair::Turn::none) list_for(turn)->push_back(&pair);
  pair.turn = turn;
}

void advance(Pair& pair) {
  Work& work = pair.sends.front();
  if (!work.outcome) {
    work.outcome = run(pair, work);
    if (!work.outcome) set_turn(pair, Pair::Turn::waiting);
    return;
  }
  // An acknowledgement can be lost too, so a request that fails may have run.
  const ibv_wc_status status = world().cut_off.contains(pair.node()) ? IBV_WC_RETRY_EXC_ERR : *work.outcome;
  complete_send(pair, work, status);
  pair.sends.pop_front();
  if (status != IBV_WC_SUCCESS) enter_error(pair);
  if (pair.sends.empty()) set_turn(pair, Pair::Turn::none);
}

void deliver(const Datagram& datagram) {
  const PortSpec& source = datagram.source->spec.ports.at(datagram.port - 1U);
  Pair* const pair = addressee(source, datagram.node, datagram.pkey, datagram.path, datagram.to);
  if (pair == nullptr || pair->qp_type != IBV_QPT_UD || pair->attributes.qkey != datagram.key) return;
  if (const std::optional<Receive> receive = take_receive(*pair))
    fill(*pair, *receive, sizeof(ibv_grh), datagram.bytes);
}

void send_datagram(Pair& pair, Work& work, const ibv_send_wr& request) {
  auto& destination = *static_cast<Destination*>(request.wr.ud.ah);
  ++destination.unacknowledged;
  pair.destinations[work.count] = &destination;
  const std::optional<std::span<std::byte>> bytes = local_bytes(pair, work);
  if (!bytes || bytes->size() > std::size_t{128} << pair.port().mtu) {
    violation("a datagram is over the MTU or not registered");
    complete_send(pair, work, IBV_WC_LOC_LEN_ERR);
    return enter_error(pair);
  }
  ++world().counters.datagrams;
  note_path(pair, destination.path);
  const unsigned copies = world().datagram_filter ? world().datagram_filter(*bytes) : 1;
  if (!world().cut_off.contains(pair.node())) {
    world().datagrams.insert(world().datagrams.end(), copies,
                             {&pair.adapter(),
                              pair.attributes.port_num,
                              pair.node(),
                              pkey_of(pair),
                              destination.path,
                              request.wr.ud.remote_qpn,
                              request.wr.ud.remote_qkey,
                              {bytes->begin(), bytes->end()}});
  }
  complete_send(pair, work, IBV_WC_SUCCESS);  // it says only that the datagram has left
}

int post_one(Pair& pair, const ibv_send_wr& request) {
  if (pair.actual != IBV_QPS_RTS && pair.actual != IBV_QPS_ERR) return violation("a send before RTS", ENOMEM);
  if (pair.posted - pair.freed >= pair.capacity.max_send_wr)
    return violation("the send queue is full", ENOMEM);
  if (static_cast<unsigned>(request.num_sge) > pair.capacity.max_send_sge)
    return violation("too many pieces", ENOMEM);
  const bool reliable = pair.qp_type == IBV_QPT_RC;
  const bool reads = request.opcode == IBV_WR_RDMA_READ;
  Work work{.id = request.wr_id,
            .opcode = request.opcode,
            .signalled = pair.signals_all || (request.send_flags & IBV_SEND_SIGNALED) != 0,
            .inlined = (request.send_flags & IBV_SEND_INLINE) != 0,
            .remote_address = request.wr.rdma.remote_addr,
            .remote_key = request.wr.rdma.rkey};
  for (const ibv_sge& piece : std::span(request.sg_list, static_cast<std::size_t>(request.num_sge))) {
    const auto* const bytes = reinterpret_cast<const std::byte*>(piece.addr);
    if (work.inlined) work.bytes.insert(work.bytes.end(), bytes, bytes + piece.length);
    if (!work.inlined && piece.length != 0) work.pieces.push_back(piece);
  }
  if (work.bytes.size() > pair.capacity.max_inline_data || (work.inlined && reads)) {
    return violation("this cannot go inline", ENOMEM);
  }
  const bool known =
      request.opcode == IBV_WR_SEND || (reliable && (reads || request.opcode == IBV_WR_RDMA_WRITE));
  if (!known || work.pieces.size() > 1) return violation("a request that is not modelled");
  if (const int error = injected(Call::post_send)) return error;

  work.count = ++pair.posted;
  if (reliable) {
    Counters& counters = world().counters;
    ++counters.work_requests;
    counters.signalled += work.signalled ? 1 : 0;
    counters.inlined += work.inlined ? 1 : 0;
  }
  if (pair.actual == IBV_QPS_ERR) {
    complete_send(pair, work, IBV_WC_WR_FLUSH_ERR);
  } else if (reliable) {
    pair.sends.push_back(std::move(work));
    if (pair.turn == Pair::Turn::none) set_turn(pair, Pair::Turn::runnable);
  } else {
    send_datagram(pair, work, request);
  }
  return 0;
}

}  // namespace

int post_send(ibv_qp* pair, ibv_send_wr* request, ibv_send_wr** refused) {
  const Guard guard;
  for (; request != nullptr; request = request->next) {
    *refused = request;
    if (const int error = post_one(*static_cast<Pair*>(pair), *request)) return error;
  }
  return 0;
}

void note_path(const Pair& pair, const ibv_ah_attr& path) {
  const ibv_global_route global = path.is_global != 0 ? path.grh : ibv_global_route{};
  world().paths.insert({pair.qp_type == IBV_QPT_UD, source_lid(pair, path), path.dlid, pkey_of(pair),
                        global.sgid_index, path.sl, global.traffic_class, global.hop_limit});
}

void enter_error(Pair& pair) {
  for (const Work& work : std::exchange(pair.sends, {})) complete_send(pair, work, IBV_WC_WR_FLUSH_ERR);
  for (const Receive& receive : std::exchange(pair.receives, {}))
    complete_receive(pair, receive, IBV_WC_WR_FLUSH_ERR);
  if (std::exchange(pair.actual, IBV_QPS_ERR) != IBV_QPS_ERR && pair.srq != nullptr &&
      !pair.adapter().spec.old_rxe) {
    static_cast<Context*>(pair.context)->events.push({{.qp = &pair}, IBV_EVENT_QP_LAST_WQE_REACHED});
  }
  leave_fabric(pair);
}

void leave_fabric(Pair& pair) {
  set_turn(pair, Pair::Turn::none);
  retry_waiting();
}

void retry_waiting() {
  for (Pair* const pair : std::exchange(world().waiting, {})) {
    pair->turn = Pair::Turn::runnable;
    world().runnable.push_back(pair);
  }
}

bool take_step(std::uint64_t choice) {
  std::vector<Datagram>& datagrams = world().datagrams;
  const std::size_t count = datagrams.size() + world().runnable.size();
  if (count == 0) return false;
  const std::size_t index = choice % count;
  if (index >= datagrams.size()) {
    advance(*world().runnable[index - datagrams.size()]);
  } else {
    const Datagram datagram = std::move(datagrams[index]);
    datagrams.erase(datagrams.begin() + static_cast<std::ptrdiff_t>(index));
    deliver(datagram);
  }
  return true;
}

}  // namespace weft::fake
