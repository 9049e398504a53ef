// One endpoint's verbs link: turns completions and the control thread's news into calls of the host.
#pragma once

#include "base/descriptor.hpp"
#include "verbs/channel.hpp"
#include "verbs/keepalive.hpp"
#include "verbs/lane_table.hpp"

namespace weft::verbs {

class Engine final : public Link {
 public:
  Engine(const LinkContext& context, std::shared_ptr<Device> device, const Port& port, const Plan& plan);

  [[nodiscard]] LinkTraits traits() const noexcept override { return traits_; }
  void write_address(std::span<std::byte> part) const override;
  void start(const Address& self) override;
  [[nodiscard]] Channel& connect(const Address& peer) override;
  void poll() noexcept override;
  [[nodiscard]] bool drained() noexcept override;
  [[nodiscard]] int wait_descriptor() const noexcept override { return wake_ups_.descriptor(); }
  [[nodiscard]] bool arm() noexcept override;
  [[nodiscard]] std::shared_ptr<Registrar> registrar() override { return device_; }

 private:
  static constexpr int kBatch = 16;

  // engine.cpp: completions
  [[nodiscard]] int fetch() noexcept { return ibv_poll_cq(queue_, kBatch, batch_.data()); }
  void dispatch(int count) noexcept;
  /// Handles every completion that is in the queue now.
  void drain() noexcept;
  [[gnu::noinline]] void on_unusual(const ibv_wc& completion) noexcept;
  void on_receive(VerbsChannel& channel, const ibv_wc& completion) noexcept;
  void on_send(Lane& lane, const ibv_wc& completion) noexcept;
  void on_error(VerbsChannel& channel, ibv_wc_status status) noexcept;

  // lifecycle.cpp: channels that come, recover and go
  [[gnu::noinline]] void attend() noexcept;
  void index_new_lanes() noexcept;
  void review(VerbsChannel& channel) noexcept;
  void announce(VerbsChannel& channel) noexcept;
  void renew_application_lane(VerbsChannel& channel) noexcept;
  void conclude(VerbsChannel& channel) noexcept;
  void destroy_pair(Lane& lane) noexcept;

  // Members go in reverse order: queue pairs before the queues and buffers that they use.
  LinkHost& host_;
  Control& control_;
  std::shared_ptr<Device> device_;
  LinkTraits traits_;
  unsigned queue_size_;
  Attention attention_;
  Queues queues_;
  ibv_cq* queue_;
  Sender sender_;
  VerbsChannel::Services services_;
  Connector connector_;
  LaneTable lanes_;
  Keepalive keepalive_;
  /// Under the control lock.
  bool relief_due_ = false;
  std::unique_ptr<Control::Timer> relief_timer_;
  DescriptorSet wake_ups_;
  /// How much of `batch_` arm() has fetched and left for poll().
  int fetched_ = 0;
  std::array<ibv_wc, kBatch> batch_{};
};

}  // namespace weft::verbs
