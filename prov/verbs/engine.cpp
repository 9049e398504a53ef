#include "verbs/engine.hpp"

#include <rdma/fi_errno.h>

#include <algorithm>
#include <cstring>

namespace weft::verbs {
namespace {

using namespace std::chrono_literals;

/// How long send buffers must stay out before more are made.
constexpr auto kStarvation = 100ms;

LinkTraits traits_for(const Port& port, const Plan& plan) {
  const std::size_t payload = std::bit_floor(plan.frame_size);
  // Past 32 KiB, a rendezvous takes no more packets than frames would.
  return {.level = Level::one_sided,
          .eager_limit = std::clamp<std::size_t>(4 * payload, 8 << 10, 32 << 10),
          .max_transfer = std::min<std::size_t>(port.max_message, 1 << 30),
          .max_unregistered = std::min<std::size_t>(payload, 8 << 10)};
}

ReceiveBuffer& buffer_of(const ibv_wc& completion) {
  return *reinterpret_cast<ReceiveBuffer*>(completion.wr_id);
}

}  // namespace

Engine::Engine(const LinkContext& context, std::shared_ptr<Device> device, const Port& port, const Plan& plan)
    : host_(context.host),
      control_(context.control),
      device_(std::move(device)),
      traits_(traits_for(port, plan)),
      queue_size_(plan.completions),
      queues_(*device_, plan, context.peer_timeout),
      queue_(queues_.completions().get()),
      sender_(*device_, plan, queues_.inline_size(), [this] { relief_timer_->start(kStarvation); }),
      services_{control_, connector_},
      connector_(context, *device_, port, plan, queues_, sender_, attention_,
                 [this](const auto&... arguments) {
                   return std::make_unique<VerbsChannel>(sender_, services_, arguments...);
                 }),
      keepalive_(context, attention_, sender_),
      relief_timer_(control_.timer([this] {
        relief_due_ = true;
        attention_.call();
      })) {
  // Pools that only just fit would leave nothing for queue pairs. The smallest are worth a try even so.
  if (plan.frame_size != kLeastFrameSize) queues_.check_headroom();
  wake_ups_.add(queues_.completions().descriptor());
  wake_ups_.add(attention_.signal().descriptor());
}

void Engine::write_address(std::span<std::byte> part) const {
  const std::lock_guard guard(control_);
  std::memcpy(part.data(), &connector_.port().route, std::min(part.size(), sizeof(Route)));
}

void Engine::start(const Address& self) {
  const std::lock_guard guard(control_);
  connector_.start(self);
}

Channel& Engine::connect(const Address& peer) {
  const std::lock_guard guard(control_);
  VerbsChannel& channel = VerbsChannel::of(connector_.call(peer));
  keepalive_.add(channel);
  return channel;
}

[[gnu::always_inline]] inline void Engine::dispatch(int count) noexcept {
  const ibv_wc* const end = batch_.data() + count;
  for (const ibv_wc* completion = batch_.data(); completion < end; ++completion) {
    Lane* const lane = lanes_.find(completion->qp_num);
    if (lane != nullptr && completion->status == IBV_WC_SUCCESS && !Sender::is_send(*completion)) [[likely]] {
      VerbsChannel& channel = VerbsChannel::of(lane->connection);
      if (channel.delivering) [[likely]] {
        ReceiveBuffer& buffer = buffer_of(*completion);
        host_.on_frame(channel, {buffer.bytes(), completion->byte_len});
        queues_.recycle(buffer);
        continue;
      }
    }
    on_unusual(*completion);
  }
}

void Engine::poll() noexcept {
  if (attention_.wanted()) [[unlikely]]
    attend();
  if (lanes_.empty()) return;
  if (const int count = fetch(); count > 0) dispatch(count);
}

void Engine::drain() noexcept {
  if (fetched_ != 0) dispatch(std::exchange(fetched_, 0));
  for (unsigned seen = 0; seen < queue_size_; seen += kBatch) {
    const int count = fetch();
    if (count > 0) dispatch(count);
    if (count < kBatch) return;
  }
}

void Engine::on_unusual(const ibv_wc& completion) noexcept {
  Lane* lane = lanes_.find(completion.qp_num);
  if (lane == nullptr) {
    index_new_lanes();
    lane = lanes_.find(completion.qp_num);
  }
  // Soft-RoCE keeps the completions of a queue pair that has been destroyed.
  if (Sender::is_send(completion)) {
    if (lane != nullptr) on_send(*lane, completion);
  } else if (lane != nullptr) {
    on_receive(VerbsChannel::of(lane->connection), completion);
  } else {
    queues_.recycle(buffer_of(completion));
  }
}

void Engine::on_receive(VerbsChannel& channel, const ibv_wc& completion) noexcept {
  ReceiveBuffer& buffer = buffer_of(completion);
  if (completion.status != IBV_WC_SUCCESS) on_error(channel, completion.status);
  if (completion.status != IBV_WC_SUCCESS || channel.given_up) return queues_.recycle(buffer);

  buffer.size = completion.byte_len;
  buffer.request.next = reinterpret_cast<ibv_recv_wr*>(std::exchange(channel.early_frames, &buffer));
  if (buffer.request.next != nullptr) return;
  const std::lock_guard guard(control_);
  connector_.establish(channel);
  connector_.report(channel);
}

void Engine::on_send(Lane& lane, const ibv_wc& completion) noexcept {
  VerbsChannel& channel = VerbsChannel::of(lane.connection);
  if (lane.phase == Lane::Phase::held) channel.take_over(lane);
  if (lane.phase == Lane::Phase::failed || !sender_.reach(lane, completion)) return;

  if (completion.status == IBV_WC_SUCCESS) {
    if (Transfer* const transfer = sender_.finish(lane, completion)) host_.on_transfer(channel, *transfer, 0);
    if (keepalive_.behind()) keepalive_.probe_due();
    if (lane.phase != Lane::Phase::shut) return;
  } else {
    sender_.set_phase(lane, Lane::Phase::failed);
    const bool key_refused = completion.status == IBV_WC_REM_ACCESS_ERR && &lane != &channel.messages &&
                             lane.requests.front().transfer->kind != Transfer::Kind::flush;
    if (!key_refused) return on_error(channel, completion.status);
    host_.on_transfer(channel, *sender_.finish(lane, completion), FI_EACCES);
  }
  const std::lock_guard guard(control_);
  connector_.report(channel);
}

void Engine::on_error(VerbsChannel& channel, ibv_wc_status status) noexcept {
  const Failure failure = status == IBV_WC_RETRY_EXC_ERR
                              ? Failure{FI_ETIMEDOUT, "the peer does not respond", ibv_wc_status_str(status)}
                              : Failure{FI_EIO, "a work request failed", ibv_wc_status_str(status)};
  const std::lock_guard guard(control_);
  channel.fail(failure);
  // The queue pair's event may have come first, but it does not say why.
  if (channel.failure.error == FI_ECONNABORTED && status != IBV_WC_WR_FLUSH_ERR) channel.failure = failure;
}

bool Engine::drained() noexcept {
  if (sender_.idle()) return true;
  bool all_arrived = true;
  for (VerbsChannel& channel : keepalive_.channels()) {
    if (!channel.messages.has_frames()) continue;
    all_arrived = false;
    if (channel.messages.signalled != channel.messages.posted) channel.probe();
  }
  return all_arrived;
}

bool Engine::arm() noexcept {
  attention_.signal().clear();
  queues_.completions().arm();
  if (attention_.wanted()) return false;
  if (lanes_.empty()) return true;
  // Verbs cannot look without taking, and only poll() may call the host.
  fetched_ = std::max(fetch(), 0);
  if (fetched_ != 0) attention_.call();
  return fetched_ == 0;
}

}  // namespace weft::verbs
