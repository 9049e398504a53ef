#include "verbs/queues.hpp"

#include <algorithm>

#include "verbs/path.hpp"

namespace weft::verbs {
namespace {

/// 0.64 ms between tries while the peer has no receive buffer. A count of 7 tries for ever, as a peer that is
/// busy or stopped is not dead.
constexpr std::uint8_t kReceiverBusyDelay = 12;
constexpr std::uint8_t kReceiverBusyRetries = 7;
/// Not 7, which Soft-RoCE takes to mean for ever.
constexpr std::uint8_t kRetries = 6;

/// One try waits 4.096 us << the result. All tries get a third of `peer_timeout`, as adapters may take twice
/// as long as asked and a keepalive has to start first. A try is never over 1.07 s, the price of a lost
/// packet.
std::uint8_t acknowledgement_timeout(std::chrono::milliseconds peer_timeout) {
  constexpr std::chrono::nanoseconds kUnit{4096};
  std::uint8_t exponent = 18;
  while (exponent > 8 && kUnit * (1 << exponent) * (kRetries + 1) > peer_timeout / 3) --exponent;
  return exponent;
}

}  // namespace

Queues::Queues(Device& device, const Plan& plan, std::chrono::milliseconds peer_timeout)
    : batch_(std::clamp(plan.receives / 8, 1U, 32U)),
      device_(device),
      depth_(plan.depth),
      peer_timeout_(peer_timeout),
      memory_(device.domain(), std::size_t{plan.frame_size} * plan.receives),
      buffers_(plan.receives),
      completions_(device.context(), plan.completions) {
  ibv_srq_init_attr attributes{.attr = {.max_wr = plan.receives, .max_sge = 1}};
  receives_.reset(created(ibv_create_srq(device.domain(), &attributes), "ibv_create_srq"));
  inline_size_ = find_inline_size();

  std::uint64_t address = address_of(memory_.data());
  for (ReceiveBuffer& buffer : buffers_) {
    buffer.piece = {address, plan.frame_size, memory_.local_key()};
    buffer.request = {.wr_id = address_of(&buffer), .next = spent_, .sg_list = &buffer.piece, .num_sge = 1};
    spent_ = &buffer.request;
    address += plan.frame_size;
  }
  check(repost(), "ibv_post_srq_recv");
}

void Queues::check_headroom() const {
  // Registrations that overlap are each counted in full.
  const std::size_t size = buffers_.size() * buffers_.front().piece.length;
  if (!register_region(device_.domain(), memory_.data(), size, address_of(memory_.data()), 0))
    throw_errno("ibv_reg_mr");
}

int Queues::repost() noexcept {
  ibv_recv_wr* refused = nullptr;
  const int result = ibv_post_srq_recv(receives_.get(), spent_, &refused);
  spent_ = result == 0 ? nullptr : refused;
  until_repost_ = result == 0 ? batch_ : 1;
  return result;
}

ibv_qp* Queues::try_create(PairRole role, std::uint32_t inline_size, void* context) const noexcept {
  const bool sends = role != PairRole::target;
  ibv_qp_init_attr attributes{.qp_context = context,
                              .send_cq = completions_.get(),
                              .recv_cq = completions_.get(),
                              .srq = role == PairRole::messages ? receives_.get() : nullptr,
                              .cap = {.max_send_wr = sends ? depth_ : 1,
                                      .max_send_sge = 2,
                                      .max_inline_data = sends ? inline_size : 0},
                              .qp_type = IBV_QPT_RC};
  // Nothing is ever posted to it, but not every driver takes an empty receive queue.
  if (attributes.srq == nullptr) attributes.cap.max_recv_wr = attributes.cap.max_recv_sge = 1;
  return ibv_create_qp(device_.domain(), &attributes);
}

std::uint32_t Queues::find_inline_size() const {
  // No query tells the limit. Each of these fills whole 64-byte blocks of an mlx5 work request.
  for (const std::uint32_t size : {220U, 92U, 28U, 0U}) {
    if (const PairHandle trial{try_create(PairRole::messages, size, nullptr)}) return size;
  }
  throw_errno("ibv_create_qp");
}

PairHandle Queues::create_pair(PairRole role, const Port& port, void* context) const {
  PairHandle pair(created(try_create(role, inline_size_, context), "ibv_create_qp"));
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_INIT;
  attributes.pkey_index = port.pkey_index;
  attributes.port_num = port.number;
  // A keepalive is an empty write, so the pair for messages allows writes too.
  if (role != PairRole::initiator)
    attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  check(ibv_modify_qp(pair.get(), &attributes,
                      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
        "ibv_modify_qp to INIT");
  return pair;
}

void Queues::connect_pair(ibv_qp* pair, std::uint32_t first_psn, const Port& port, const Route& peer,
                          PairEnd peer_end, std::uint64_t spread) const {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTR;
  attributes.ah_attr = path_to(port, peer, spread);
  attributes.path_mtu = static_cast<ibv_mtu>(std::min(port.route.mtu, peer.mtu));
  attributes.dest_qp_num = peer_end.number;
  attributes.rq_psn = peer_end.first_psn;
  attributes.max_dest_rd_atomic = port.route.reads;
  attributes.min_rnr_timer = kReceiverBusyDelay;
  check(ibv_modify_qp(pair, &attributes,
                      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
        "ibv_modify_qp to RTR");

  // An adapter cannot retry for ever, so "never" gets the most that is practical: 8 tries of 4.3 s.
  const bool patient = peer_timeout_.count() == 0;
  attributes.qp_state = IBV_QPS_RTS;
  attributes.sq_psn = first_psn;
  attributes.max_rd_atomic = std::min(port.route.reads, peer.reads);
  attributes.retry_cnt = patient ? 7 : kRetries;
  attributes.rnr_retry = kReceiverBusyRetries;
  attributes.timeout = patient ? 20 : acknowledgement_timeout(peer_timeout_);
  check(ibv_modify_qp(pair, &attributes,
                      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
                          IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT),
        "ibv_modify_qp to RTS");
}

void halt(ibv_qp* pair) noexcept {
  if (pair == nullptr) return;
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  ibv_modify_qp(pair, &attributes, IBV_QP_STATE);
}

}  // namespace weft::verbs
