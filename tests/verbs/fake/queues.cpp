// Completion queues, receive queues, and the states of queue pairs.
#include <algorithm>
#include <bit>
#include <cerrno>

#include "world.hpp"

namespace weft::fake {
namespace {

Context& context_of(ibv_context* context) { return *static_cast<Context*>(context); }

void free_slots(Pair& pair, std::uint64_t count) {
  pair.freed = std::max(pair.freed, count);
  while (!pair.destinations.empty() && pair.destinations.begin()->first <= count) {
    --pair.destinations.begin()->second->unacknowledged;
    pair.destinations.erase(pair.destinations.begin());
  }
}

int poll_queue(ibv_cq* handle, int room, ibv_wc* completions) {
  const Guard guard;
  ++world().counters.polls;
  std::deque<Queue::Entry>& entries = static_cast<Queue*>(handle)->entries;
  int count = 0;
  for (; count < room && !entries.empty(); entries.pop_front()) {
    const Queue::Entry& entry = entries.front();
    completions[count++] = entry.completion;
    if (entry.pair != nullptr) free_slots(*entry.pair, entry.frees);
  }
  return count;
}

int request_notification(ibv_cq* handle, int solicited_only) {
  const Guard guard;
  if (handle->channel == nullptr || solicited_only != 0)
    return violation("a notification that is not modelled");
  static_cast<Queue*>(handle)->armed = true;
  return 0;
}

template <typename Receives>
int add_receives(const ibv_pd* domain, Receives& receives, std::size_t capacity, ibv_recv_wr* request,
                 ibv_recv_wr** refused) {
  for (; request != nullptr; request = request->next) {
    *refused = request;
    if (receives.size() == capacity) return violation("the receive queue is full", ENOMEM);
    if (request->num_sge != 1) return violation("a receive of several pieces is not modelled");
    const ibv_sge& piece = *request->sg_list;
    if (piece.length == 0) return violation("a receive of length 0 can mean 2 GiB");
    // Polling copies small messages to the piece's address, so that must be a true pointer too.
    if (resolve(domain, piece.lkey, piece.addr, piece.length, IBV_ACCESS_LOCAL_WRITE) !=
        reinterpret_cast<std::byte*>(piece.addr)) {
      return violation("a receive buffer is not registered for writing at its own address");
    }
    receives.push_back({request->wr_id, piece});
  }
  return 0;
}

int post_shared_receives(ibv_srq* handle, ibv_recv_wr* request, ibv_recv_wr** refused) {
  const Guard guard;
  SharedQueue& queue = *static_cast<SharedQueue*>(handle);
  const std::size_t before = queue.receives.size();
  const int result = add_receives(queue.pd, queue.receives, queue.capacity, request, refused);
  ++world().counters.receive_posts;
  world().counters.shared_receives += queue.receives.size() - before;
  if (before == 0) retry_waiting();
  return result;
}

int post_receives(ibv_qp* handle, ibv_recv_wr* request, ibv_recv_wr** refused) {
  const Guard guard;
  Pair& pair = *static_cast<Pair*>(handle);
  *refused = request;
  if (pair.actual == IBV_QPS_RESET || pair.srq != nullptr)
    return violation("this queue pair takes no receive");
  const int result = add_receives(pair.pd, pair.receives, pair.capacity.max_recv_wr, request, refused);
  if (pair.actual == IBV_QPS_ERR) enter_error(pair);
  retry_waiting();
  return result;
}

/// What destroying and resetting have in common.
void wipe(Pair& pair) {
  for (ibv_cq* const handle : {pair.send_cq, pair.recv_cq}) {
    std::deque<Queue::Entry>& entries = static_cast<Queue*>(handle)->entries;
    if (!pair.adapter().spec.old_rxe)
      std::erase_if(entries, [&](const Queue::Entry& entry) { return entry.pair == &pair; });
    for (Queue::Entry& entry : entries) {
      if (entry.pair == &pair) entry.pair = nullptr;
    }
  }
  free_slots(pair, pair.posted);
  pair.sends.clear();
  pair.receives.clear();
  pair.actual = IBV_QPS_RESET;
  leave_fabric(pair);
}

/// The fields that a move takes: no more, since optional ones are not modelled, and no fewer.
std::optional<int> fields_for(const Pair& pair, ibv_qp_state next) {
  const bool reliable = pair.qp_type == IBV_QPT_RC;
  const auto from = [&](ibv_qp_state state, int fields) {
    return pair.actual == state ? std::optional(fields) : std::nullopt;
  };
  switch (next) {
    case IBV_QPS_RESET:
      return 0;
    case IBV_QPS_ERR:
      return pair.actual != IBV_QPS_RESET ? std::optional(0) : std::nullopt;
    case IBV_QPS_INIT:
      return from(IBV_QPS_RESET,
                  IBV_QP_PKEY_INDEX | IBV_QP_PORT | (reliable ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY));
    case IBV_QPS_RTR:
      return from(IBV_QPS_INIT, reliable ? IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                               IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER
                                         : 0);
    case IBV_QPS_RTS:
      return from(IBV_QPS_RTR, IBV_QP_SQ_PSN | (reliable ? IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
                                                               IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT
                                                         : 0));
    default:
      return std::nullopt;
  }
}

int apply(Pair& pair, const ibv_qp_attr& wanted) {
  const DeviceSpec& spec = pair.adapter().spec;
  ibv_qp_attr& own = pair.attributes;
  if (wanted.qp_state == IBV_QPS_INIT) {
    if (wanted.port_num == 0 || wanted.port_num > spec.ports.size()) return violation("no such port");
    if (wanted.pkey_index >= spec.ports[wanted.port_num - 1U].pkeys.size())
      return violation("no such P_Key index");
    own = wanted;
  } else if (pair.qp_type != IBV_QPT_RC) {
    return 0;
  } else if (wanted.qp_state == IBV_QPS_RTR) {
    if (!valid_path(pair.adapter(), wanted.ah_attr)) return errno;
    if (wanted.path_mtu < IBV_MTU_256 || wanted.path_mtu > pair.port().mtu)
      return violation("a bad path MTU");
    if (wanted.max_dest_rd_atomic > spec.max_reads) return violation("max_dest_rd_atomic is over the limit");
    if ((wanted.dest_qp_num | wanted.rq_psn) >> 24 != 0) return violation("a number has more than 24 bits");
    if (wanted.min_rnr_timer == 0) violation("min_rnr_timer 0 means 655 ms");
    own.ah_attr = wanted.ah_attr;
    own.path_mtu = wanted.path_mtu;
    own.dest_qp_num = wanted.dest_qp_num;
    own.rq_psn = wanted.rq_psn;
    own.max_dest_rd_atomic = wanted.max_dest_rd_atomic;
    note_path(pair, own.ah_attr);
  } else {
    if (wanted.max_rd_atomic > spec.max_reads) return violation("max_rd_atomic is over the limit");
    if (wanted.timeout == 0) violation("timeout 0 never retransmits");
    own.sq_psn = wanted.sq_psn;
    own.max_rd_atomic = wanted.max_rd_atomic;
    own.rnr_retry = wanted.rnr_retry;
  }
  return 0;
}

}  // namespace

void install_operations(ibv_context_ops& operations) {
  operations.poll_cq = poll_queue;
  operations.req_notify_cq = request_notification;
  operations.post_srq_recv = post_shared_receives;
  operations.post_recv = post_receives;
  operations.post_send = post_send;
}

void Queue::push(const Entry& entry) {
  if (entries.size() == static_cast<std::size_t>(cqe)) {
    violation("a completion queue overran");
    return context_of(context).events.push({{.cq = this}, IBV_EVENT_CQ_ERR});
  }
  entries.push_back(entry);
  if (std::exchange(armed, false)) static_cast<Notifier*>(channel)->events.push(this);
}

FAKE_EXPORT ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  const Guard guard;
  if (injected(Call::create_comp_channel) != 0) return nullptr;
  auto* const notifier = new Notifier();
  notifier->context = context;
  notifier->fd = notifier->events.descriptor;
  notifier->uses(context_of(context));
  return notifier;
}

FAKE_EXPORT int ibv_destroy_comp_channel(ibv_comp_channel* handle) {
  const Guard guard;
  auto* const notifier = static_cast<Notifier*>(handle);
  if (!notifier->may_destroy("ibv_destroy_comp_channel")) return EBUSY;
  delete notifier;
  return 0;
}

FAKE_EXPORT ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* owner, ibv_comp_channel* channel,
                                  int) {
  const Guard guard;
  if (injected(Call::create_cq) != 0) return nullptr;
  if (entries < 1 || entries > context_of(context).adapter.spec.max_cqe) {
    violation("a completion queue is over max_cqe");
    return nullptr;
  }
  auto queue = std::make_unique<Queue>();
  if (!queue->pin(64 * std::bit_ceil(static_cast<std::size_t>(entries) + 1))) return nullptr;
  queue->context = context;
  queue->channel = channel;
  queue->cq_context = owner;
  queue->cqe = entries;
  queue->node = world().node;
  queue->uses(context_of(context));
  if (channel != nullptr) queue->uses(*static_cast<Notifier*>(channel));
  return queue.release();
}

FAKE_EXPORT int ibv_destroy_cq(ibv_cq* handle) {
  const Guard guard;
  auto* const queue = static_cast<Queue*>(handle);
  if (!queue->may_destroy("ibv_destroy_cq")) return EBUSY;
  if (auto* const notifier = static_cast<Notifier*>(queue->channel)) {
    notifier->events.drop_if([&](const Queue* each) { return each == queue; });
  }
  context_of(queue->context).events.drop_if([&](const ibv_async_event& event) {
    return event.element.cq == queue;
  });
  delete queue;
  return 0;
}

FAKE_EXPORT int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** result, void** owner) {
  const Guard guard;
  const std::optional<Queue*> queue = static_cast<Notifier*>(channel)->events.pop();
  if (!queue) return -1;
  ++(*queue)->unacknowledged;
  *result = *queue;
  *owner = (*queue)->cq_context;
  return 0;
}

FAKE_EXPORT void ibv_ack_cq_events(ibv_cq* queue, unsigned count) {
  const Guard guard;
  static_cast<Queue*>(queue)->unacknowledged -= count;
}

FAKE_EXPORT ibv_srq* ibv_create_srq(ibv_pd* domain, ibv_srq_init_attr* wanted) {
  const Guard guard;
  if (injected(Call::create_srq) != 0) return nullptr;
  if (wanted->attr.max_wr >= static_cast<unsigned>(context_of(domain->context).adapter.spec.max_qp_wr)) {
    violation("a shared receive queue is over max_srq_wr");
    return nullptr;
  }
  auto queue = std::make_unique<SharedQueue>();
  if (!queue->pin(32 * std::bit_ceil(std::size_t{wanted->attr.max_wr} + 1))) return nullptr;
  queue->context = domain->context;
  queue->pd = domain;
  queue->capacity = wanted->attr.max_wr;
  queue->uses(*static_cast<Domain*>(domain));
  return queue.release();
}

FAKE_EXPORT int ibv_destroy_srq(ibv_srq* handle) {
  const Guard guard;
  auto* const queue = static_cast<SharedQueue*>(handle);
  if (!queue->may_destroy("ibv_destroy_srq")) return EBUSY;
  world().counters.shared_receives -= queue->receives.size();
  delete queue;
  return 0;
}

FAKE_EXPORT ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* wanted) {
  const Guard guard;
  if (injected(Call::create_qp) != 0) return nullptr;
  Adapter& adapter = context_of(domain->context).adapter;
  const ibv_qp_cap& capacity = wanted->cap;
  if (std::max(capacity.max_send_wr, capacity.max_recv_wr) > static_cast<unsigned>(adapter.spec.max_qp_wr)) {
    violation("a queue pair is over max_qp_wr");
    return nullptr;
  }
  errno = EINVAL;
  if (capacity.max_inline_data > adapter.spec.max_inline) return nullptr;  // only trying tells this limit

  auto pair = std::make_unique<Pair>();
  const std::size_t request_bytes =
      (36 + std::max(capacity.max_inline_data, 16 * capacity.max_send_sge) + 63) / 64 * 64;
  if (!pair->pin(std::bit_ceil(request_bytes * capacity.max_send_wr) +
                 std::size_t{16} * capacity.max_recv_wr)) {
    return nullptr;
  }
  pair->context = domain->context;
  pair->qp_context = wanted->qp_context;
  pair->pd = domain;
  pair->send_cq = wanted->send_cq;
  pair->recv_cq = wanted->recv_cq;
  pair->srq = wanted->srq;
  pair->qp_type = wanted->qp_type;
  pair->qp_num = adapter.pairs.add(*pair);
  pair->capacity = capacity;
  pair->signals_all = wanted->sq_sig_all != 0;
  pair->uses(*static_cast<Domain*>(domain));
  pair->uses(*static_cast<Queue*>(pair->send_cq));
  pair->uses(*static_cast<Queue*>(pair->recv_cq));
  if (pair->srq != nullptr) pair->uses(*static_cast<SharedQueue*>(pair->srq));
  if (pair->qp_type == IBV_QPT_RC) ++world().counters.live_reliable_pairs;
  return pair.release();
}

FAKE_EXPORT int ibv_modify_qp(ibv_qp* handle, ibv_qp_attr* wanted, int fields) {
  const Guard guard;
  Pair& pair = *static_cast<Pair*>(handle);
  const ibv_qp_state next = wanted->qp_state;
  const std::optional<int> expected = fields_for(pair, next);
  if (!expected)
    return violation("a queue pair cannot go from state " + std::to_string(pair.actual) + " to " +
                     std::to_string(next));
  if (fields != (*expected | IBV_QP_STATE))
    return violation("wrong fields for state " + std::to_string(next));

  if (next == IBV_QPS_ERR) {
    enter_error(pair);
  } else if (next == IBV_QPS_RESET) {
    wipe(pair);
  } else {
    if (injected(Call::modify_qp) != 0 || apply(pair, *wanted) != 0) return errno;
    pair.actual = next;
  }
  pair.state = next;
  return 0;
}

FAKE_EXPORT int ibv_destroy_qp(ibv_qp* handle) {
  const Guard guard;
  auto* const pair = static_cast<Pair*>(handle);
  if (!pair->may_destroy("ibv_destroy_qp")) return EBUSY;
  wipe(*pair);
  context_of(pair->context).events.drop_if([&](const ibv_async_event& event) {
    return event.element.qp == pair;
  });
  pair->adapter().pairs.remove(pair->qp_num);
  if (pair->qp_type == IBV_QPT_RC) --world().counters.live_reliable_pairs;
  delete pair;
  return 0;
}

}  // namespace weft::fake
