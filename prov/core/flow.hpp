// One channel's counts of frames and of credit. They wrap, and the window keeps their differences small.
#pragma once

#include <cstddef>
#include <cstdint>

#include "fi/link.hpp"

namespace weft::core {

using Count = std::uint16_t;

/// Negative if `later` is in fact the earlier one.
constexpr int lead(Count later, Count earlier) noexcept { return static_cast<std::int16_t>(later - earlier); }

/// The credit that a channel has in each direction: 512 small frames, or 2 MiB.
inline constexpr int kWindow = 512;
inline constexpr int kReplyReserve = 16;

constexpr int cost_of(std::size_t frame_size) noexcept { return 1 + static_cast<int>(frame_size / 4096); }

class Outflow {
 public:
  [[nodiscard]] bool admits(std::size_t frame_size, Urgency urgency) const noexcept {
    const int limit = urgency == Urgency::reply ? kWindow + kReplyReserve : kWindow;
    return lead(spent_, returned_) + cost_of(frame_size) <= limit;
  }
  void spend(std::size_t frame_size) noexcept {
    spent_ += cost_of(frame_size);
    ++accepted_;
  }
  /// For a bundle that grows. Returns false, and spends nothing, if the window has no room.
  [[nodiscard]] bool spend_more(std::size_t old_size, std::size_t new_size) noexcept {
    const int more = cost_of(new_size) - cost_of(old_size);
    if (lead(spent_, returned_) + more > kWindow) return false;
    spent_ += more;
    return true;
  }
  void count_sent() noexcept { ++sent_; }
  [[nodiscard]] Count sent() const noexcept { return sent_; }

  /// Both take stale figures, and return false for impossible ones.
  [[nodiscard]] bool note_credit(Count credit) noexcept {
    if (lead(credit, returned_) <= 0) return true;
    if (lead(credit, returned_) > lead(spent_, returned_)) return false;
    returned_ = credit;
    if (all_consumed()) arrived_ = accepted_;
    return true;
  }
  [[nodiscard]] bool note_arrived(Count arrived) noexcept {
    if (lead(arrived, sent_) > 0) return false;
    if (arrived == static_cast<Count>(accepted_)) arrived_ = accepted_;
    return true;
  }

  /// Whether the peer's link is known to have every accepted frame.
  [[nodiscard]] bool all_arrived() const noexcept { return arrived_ == accepted_; }
  /// Whether its framework is.
  [[nodiscard]] bool all_consumed() const noexcept { return returned_ == spent_; }

 private:
  Count spent_ = 0;
  Count returned_ = 0;
  Count sent_ = 0;
  /// These two do not wrap, because they may stay apart for any number of frames.
  std::uint64_t accepted_ = 0;
  std::uint64_t arrived_ = 0;
};

class Inflow {
 public:
  /// Returns false if the peer had no credit for this frame.
  [[nodiscard]] bool charge(std::size_t frame_size) noexcept {
    if (lead(charged_, consumed_) + cost_of(frame_size) > kWindow + kReplyReserve) return false;
    charged_ += cost_of(frame_size);
    return true;
  }
  void consume(std::size_t frame_size) noexcept { consumed_ += cost_of(frame_size); }
  [[nodiscard]] Count credit() const noexcept { return consumed_; }
  void count_credit_sent() noexcept { reported_ = consumed_; }
  /// Whether so much credit has gathered that it is worth a message of its own.
  [[nodiscard]] bool owes_credit() const noexcept { return lead(consumed_, reported_) >= kWindow / 4; }

  /// The sequence number of the next frame in order.
  [[nodiscard]] Count expected() const noexcept { return expected_; }
  void advance() noexcept {
    ++expected_;
    note_sent(expected_);
  }
  void note_sent(Count frames) noexcept {
    if (lead(frames, announced_) > 0) announced_ = frames;
  }
  /// Whether the peer is known to have sent a frame that is not here.
  [[nodiscard]] bool has_gap() const noexcept { return announced_ != expected_; }

 private:
  Count charged_ = 0;
  Count consumed_ = 0;
  Count reported_ = 0;
  Count expected_ = 0;
  Count announced_ = 0;
};

}  // namespace weft::core
