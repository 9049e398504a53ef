// Posts work requests, and shares the completion queue and the send buffers out among lanes.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "verbs/device.hpp"
#include "verbs/lane.hpp"
#include "verbs/plan.hpp"

namespace weft::verbs {

/// Every request takes a completion queue entry in advance, even an unsignalled one, which gets a completion
/// if it fails. So the queue cannot overrun. Once half the entries are taken every request is signalled, so
/// idle lanes never sit on more than that half.
///
/// Belongs to the caller's thread, except for post_held().
class Sender {
 public:
  /// What send() and start() return when there is no room. Otherwise they return 0 or an errno value.
  static constexpr int kFull = -EAGAIN;

  /// `on_starved` asks for a call of relieve() in a while.
  Sender(Device& device, const Plan& plan, std::uint32_t inline_size, std::function<void()> on_starved);

  /// A receive's id is an aligned address.
  [[nodiscard]] static bool is_send(const ibv_wc& completion) noexcept {
    return (completion.wr_id & kFrame) != 0;
  }

  [[nodiscard]] bool may_send_quietly(const Lane& lane, std::size_t size) const noexcept {
    return size <= inline_size_ && lane.posted != lane.quiet_until && room_ > scarce_;
  }
  /// Posts a frame inline and unsignalled. After a failure, call take_back().
  [[nodiscard]] int send_quietly(Lane& lane, Head head, Bytes body) noexcept {
    --room_;
    return post_inline(lane, head, body);
  }
  void take_back(Lane& lane) noexcept;

  [[nodiscard]] int send(Lane& lane, Head head, Bytes body, Urgency urgency) noexcept;
  [[nodiscard]] int start(Lane& lane, Transfer& transfer) noexcept;
  /// Posts an empty, signalled write: it tests the peer's adapter, and tells the fate of all before it.
  [[nodiscard]] int probe(Lane& lane) noexcept;
  /// Posts what was queued while the lane was held.
  [[nodiscard]] int post_held(const Lane& lane) const noexcept;

  void set_phase(Lane& lane, Lane::Phase phase) const noexcept;
  /// Accounts for all before the request that `completion` names. Returns false if it names none.
  [[nodiscard]] bool reach(Lane& lane, const ibv_wc& completion) noexcept;
  /// Accounts for that request too, and returns its transfer if it has one.
  Transfer* finish(Lane& lane, const ibv_wc& completion) noexcept;
  /// For a lane whose queue pair is gone: returns one transfer after another, then null.
  Transfer* abandon(Lane& lane) noexcept;

  /// Adds send buffers if none has come back since a lane that holds none was refused one: then they are all
  /// stuck behind peers that do not receive.
  void relieve() noexcept;
  [[nodiscard]] bool idle() const noexcept { return room_ == capacity_; }
  [[nodiscard]] bool has_room_for_keepalive() const noexcept { return room_ > scarce_ / 2; }

 private:
  /// The low bits of a work request's id; its number is above them.
  static constexpr std::uint64_t kFrame = 1;
  static constexpr std::uint64_t kOther = 3;
  static constexpr std::uint64_t id_of(std::uint32_t number, std::uint64_t kind) {
    return std::uint64_t{number} * 4 + kind;
  }

  int post_inline(Lane& lane, Head head, Bytes body) noexcept {
    pieces_[0].addr = address_of(head.data());
    pieces_[0].length = static_cast<std::uint32_t>(head.size_bytes());
    pieces_[1].addr = address_of(body.data());
    pieces_[1].length = static_cast<std::uint32_t>(body.size());
    inline_send_.num_sge = body.empty() ? 1 : 2;
    inline_send_.wr_id = id_of(++lane.posted, kFrame);
    return ibv_post_send(lane.pair.get(), &inline_send_, &refused_);
  }

  [[nodiscard]] bool admits(const Lane& lane, Urgency urgency) const noexcept;
  [[nodiscard]] Request* new_request(Lane& lane, std::size_t size, bool buffered, Urgency urgency) noexcept;
  [[nodiscard]] int submit(Lane& lane, Request& request) noexcept;
  [[nodiscard]] int post(const Lane& lane, const Request& request) const noexcept;
  void release(Lane& lane, Request& request) noexcept;
  void update_quiet_run(Lane& lane) const noexcept;
  void add_buffers();
  void starve() noexcept;

  /// Completion queue entries that no request has taken.
  std::uint32_t room_;
  std::uint32_t scarce_;
  std::size_t inline_size_;
  std::array<ibv_sge, 2> pieces_{};
  ibv_send_wr inline_send_{};
  ibv_send_wr* refused_ = nullptr;

  std::uint32_t capacity_;
  Device& device_;
  Plan plan_;
  std::vector<PinnedMemory> slabs_;
  std::vector<SendBuffer> free_buffers_;
  std::deque<Request> requests_;
  boost::intrusive::slist<Request> free_requests_;
  std::function<void()> on_starved_;
  bool starved_ = false;
  bool buffer_returned_ = false;
};

}  // namespace weft::verbs
