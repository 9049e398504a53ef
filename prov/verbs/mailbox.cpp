#include "verbs/mailbox.hpp"

#include <cerrno>
#include <cstring>
#include <thread>

#include "base/text.hpp"
#include "verbs/path.hpp"

namespace weft::verbs {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kLongestOutbox = std::size_t{1} << 16;
/// What one turn on the control thread may take, so that other handlers and callers get the lock too.
constexpr int kCompletionsPerTurn = 64;
constexpr auto kTurn = 10ms;

}  // namespace

Mailbox::Mailbox(Device& device, const Port& port, Control& control, unsigned depth)
    : device_(device),
      port_(port),
      control_(control),
      depth_(depth),
      memory_(device.domain(), 2 * sizeof(Slot) * depth),
      destinations_(depth),
      completions_(device.context(), 2 * depth),
      soon_(control.timer([this] { serve(); })) {
  ibv_qp_init_attr attributes{
      .send_cq = completions_.get(),
      .recv_cq = completions_.get(),
      .cap = {.max_send_wr = depth, .max_recv_wr = depth, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = IBV_QPT_UD};
  pair_.reset(created(ibv_create_qp(device.domain(), &attributes), "ibv_create_qp"));
  restart();
}

Mailbox::Slot& Mailbox::slot(std::size_t index) const noexcept {
  return reinterpret_cast<Slot*>(memory_.data())[index];
}

void Mailbox::restart() {
  ibv_qp_attr attributes{};
  const auto move_to = [&](ibv_qp_state state, int fields) {
    attributes.qp_state = state;
    check(ibv_modify_qp(pair_.get(), &attributes, IBV_QP_STATE | fields),
          "ibv_modify_qp of the set-up queue pair");
  };
  failed_ = true;
  if (pair_->state != IBV_QPS_RESET) move_to(IBV_QPS_RESET, 0);
  for (ibv_wc stale{}; ibv_poll_cq(completions_.get(), 1, &stale) > 0;) continue;
  for (AddressHandle& destination : destinations_) destination.reset();
  sent_ = left_ = 0;

  attributes.qkey = kQueueKey;
  attributes.pkey_index = port_.pkey_index;
  attributes.port_num = port_.number;
  move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
  for (std::size_t index = 0; index < depth_; ++index) post_receive(index);
  move_to(IBV_QPS_RTR, 0);
  move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN);
  failed_ = false;
}

void Mailbox::post_receive(std::size_t index) {
  ibv_sge piece{address_of(&slot(index)), sizeof(Slot), memory_.local_key()};
  ibv_recv_wr request{.wr_id = index, .sg_list = &piece, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  check(ibv_post_recv(pair_.get(), &request, &refused), "ibv_post_recv");
}

void Mailbox::listen(Reader reader) {
  reader_ = std::move(reader);
  watch_ = control_.watch(completions_.descriptor(), [this] { serve(); });
  soon_->start({});
}

void Mailbox::send(const Route& to, const Letter& letter) noexcept {
  if (outbox_.size() >= kLongestOutbox) return;
  try {
    outbox_.push_back({to, letter});
  } catch (const std::bad_alloc&) {
    return;  // as if lost on the way
  }
  if (outbox_.size() == 1) soon_->start({});
}

void Mailbox::serve() {
  soon_->start(100ms);  // to try again if anything below throws
  completions_.arm();
  int taken = 0;
  while (taken < kCompletionsPerTurn && take_completion()) ++taken;
  if (failed_) restart();
  post_outbox(control_.now() + kTurn);
  if (taken == kCompletionsPerTurn || (!outbox_.empty() && sent_ - left_ < depth_)) {
    soon_->start({});
  } else {
    soon_->stop();
  }
}

bool Mailbox::take_completion() {
  ibv_wc completion{};
  if (ibv_poll_cq(completions_.get(), 1, &completion) <= 0) return false;
  if (completion.status != IBV_WC_SUCCESS) failed_ = true;
  if (completion.wr_id >= depth_) {
    destinations_[left_++ % depth_].reset();
  } else if (completion.status == IBV_WC_SUCCESS && reader_) {
    const Letter letter = slot(completion.wr_id).letter;
    post_receive(completion.wr_id);
    if (completion.byte_len == sizeof(Slot) && letter.well_formed()) reader_(letter);
  }
  return true;
}

void Mailbox::post_outbox(Control::Clock::time_point deadline) noexcept {
  for (; !outbox_.empty() && sent_ - left_ < depth_ && control_.now() < deadline; outbox_.pop_front()) {
    const Outgoing& outgoing = outbox_.front();
    ibv_ah_attr path = path_to(port_, outgoing.to, 0);
    AddressHandle destination(ibv_create_ah(device_.domain(), &path));
    if (!destination) {
      inform("ibv_create_ah on {} port {}: {}", port_.device, port_.number, std::strerror(errno));
      continue;
    }
    const std::size_t index = depth_ + sent_ % depth_;
    slot(index).letter = outgoing.letter;
    ibv_sge piece{address_of(&slot(index).letter), sizeof(Letter), memory_.local_key()};
    ibv_send_wr request{.wr_id = index,
                        .sg_list = &piece,
                        .num_sge = 1,
                        .opcode = IBV_WR_SEND,
                        .send_flags = IBV_SEND_SIGNALED};
    request.wr.ud = {destination.get(), outgoing.to.mailbox, kQueueKey};
    ibv_send_wr* refused = nullptr;
    if (ibv_post_send(pair_.get(), &request, &refused) == 0)
      destinations_[sent_++ % depth_] = std::move(destination);
  }
}

void Mailbox::finish() noexcept {
  watch_.reset();
  soon_->stop();
  reader_ = nullptr;
  // Naps are counted too, because a simulation's clock stands still here.
  const Control::Clock::time_point deadline = control_.now() + 1s;
  for (int naps = 0; naps < 1000 && !failed_ && control_.now() < deadline;) {
    post_outbox(deadline);
    if (outbox_.empty() && sent_ == left_) return;
    if (take_completion()) continue;
    std::this_thread::sleep_for(100us);
    ++naps;
  }
}

}  // namespace weft::verbs
