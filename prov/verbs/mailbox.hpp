// The datagram queue pair that carries set-up letters.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "fi/control.hpp"
#include "verbs/device.hpp"
#include "verbs/port.hpp"
#include "verbs/wire.hpp"

namespace weft::verbs {

/// Used under the control lock. Letters leave from the control thread, because on RoCE finding a neighbour
/// can block.
class Mailbox {
 public:
  using Reader = std::function<void(const Letter&)>;

  /// `port` must outlive it.
  Mailbox(Device& device, const Port& port, Control& control, unsigned depth);

  [[nodiscard]] std::uint32_t number() const noexcept { return pair_->qp_num; }
  /// Hands each well-formed letter to `reader` from now on.
  void listen(Reader reader);
  /// Best effort.
  void send(const Route& to, const Letter& letter) noexcept;
  /// Letters that have not been handed to the adapter.
  [[nodiscard]] std::size_t backlog() const noexcept { return outbox_.size(); }
  /// Starts the queue pair afresh under the same number, with the port's present partition.
  void restart();
  /// Stops listening, and waits a moment for what is queued to leave.
  void finish() noexcept;

 private:
  /// A received datagram starts after room for a global routing header.
  struct Slot {
    std::array<std::byte, sizeof(ibv_grh)> header;
    Letter letter;
  };
  struct Outgoing {
    Route to;
    Letter letter;
  };

  void serve();
  /// Returns false if there was nothing.
  bool take_completion();
  void post_receive(std::size_t index);
  void post_outbox(Control::Clock::time_point deadline) noexcept;
  [[nodiscard]] Slot& slot(std::size_t index) const noexcept;

  Device& device_;
  const Port& port_;
  Control& control_;
  /// Slots below this index receive, and as many above it send. A slot's index is its work request's id.
  unsigned depth_;
  PinnedMemory memory_;
  /// Of the sends in flight, which complete in order.
  std::vector<AddressHandle> destinations_;
  std::size_t sent_ = 0;
  std::size_t left_ = 0;
  bool failed_ = false;
  CompletionQueue completions_;
  PairHandle pair_;
  std::deque<Outgoing> outbox_;
  Reader reader_;
  std::unique_ptr<Control::Timer> soon_;
  std::unique_ptr<Control::Subscription> watch_;
};

}  // namespace weft::verbs
