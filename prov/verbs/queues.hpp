// What all of an endpoint's reliable queue pairs share: one completion queue and one receive queue.
#pragma once

#include <chrono>
#include <vector>

#include "fi/link.hpp"
#include "verbs/device.hpp"
#include "verbs/plan.hpp"
#include "verbs/port.hpp"

namespace weft::verbs {

/// Its address is the id of its work request.
struct ReceiveBuffer {
  /// First, so that `request.next` also chains buffers that wait to be delivered.
  ibv_recv_wr request{};
  ibv_sge piece{};
  /// Of a frame that waits.
  std::uint32_t size = 0;

  [[nodiscard]] const std::byte* bytes() const noexcept {
    return reinterpret_cast<const std::byte*>(piece.addr);
  }
  [[nodiscard]] ReceiveBuffer* next() const noexcept {
    return reinterpret_cast<ReceiveBuffer*>(request.next);
  }
};

enum class PairRole : std::uint8_t {
  /// Frames both ways, and the framework's reads.
  messages,
  /// The two ends of a pair for the application's one-sided operations.
  initiator,
  target,
};

class Queues {
 public:
  Queues(Device& device, const Plan& plan, std::chrono::milliseconds peer_timeout);

  [[nodiscard]] CompletionQueue& completions() noexcept { return completions_; }
  [[nodiscard]] const ibv_srq* receives() const noexcept { return receives_.get(); }
  /// The most bytes that a send or write takes inline.
  [[nodiscard]] std::uint32_t inline_size() const noexcept { return inline_size_; }

  /// Gives a buffer back. It is posted with the next batch.
  void recycle(ReceiveBuffer& buffer) noexcept {
    buffer.request.next = spent_;
    spent_ = &buffer.request;
    if (--until_repost_ == 0) repost();
  }

  /// Throws unless the limit on locked memory has room for the receive buffers a second time.
  void check_headroom() const;

  // These two serve the control thread, and throw on failure.
  [[nodiscard]] PairHandle create_pair(PairRole role, const Port& port, void* context) const;
  /// Makes it ready to receive and to send.
  void connect_pair(ibv_qp* pair, std::uint32_t first_psn, const Port& port, const Route& peer,
                    PairEnd peer_end, std::uint64_t spread) const;

 private:
  int repost() noexcept;
  [[nodiscard]] ibv_qp* try_create(PairRole role, std::uint32_t inline_size, void* context) const noexcept;
  [[nodiscard]] std::uint32_t find_inline_size() const;

  ibv_recv_wr* spent_ = nullptr;
  unsigned until_repost_ = 0;
  unsigned batch_;
  Device& device_;
  unsigned depth_;
  std::chrono::milliseconds peer_timeout_;
  PinnedMemory memory_;
  std::vector<ReceiveBuffer> buffers_;
  CompletionQueue completions_;
  SharedQueueHandle receives_;
  std::uint32_t inline_size_ = 0;
};

/// Ends all traffic, and flushes what was posted. The pair must have left the reset state.
void halt(ibv_qp* pair) noexcept;

}  // namespace weft::verbs
