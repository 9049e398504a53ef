// Buffers that go back and forth between the two ends of a channel.
#pragma once

#include <bit>
#include <optional>

#include "ring.hpp"

namespace weft::shm {

/// A writer must first take each line back from the cache of its last reader, which costs as much as the
/// reading. So where long frames go both ways, a frame's buffer passes to its receiver, which writes its
/// next frame there: the lines are in its cache already.
///
/// Each end has kShuttles behind its ring. A place is an offset into both sets: the frame's sender's first.
class Shuttles {
 public:
  /// `launchers` counts the endpoint's channels that use their own shuttles, since that takes memory.
  Shuttles(std::byte* own, std::size_t& launchers) noexcept : sets_{own, nullptr}, launchers_(launchers) {}
  Shuttles(const Shuttles&) = delete;
  Shuttles& operator=(const Shuttles&) = delete;
  ~Shuttles() { launchers_ -= launched_ != 0 ? 1 : 0; }

  void attach(std::byte* peers) noexcept { sets_[1] = peers; }

  /// The peer has sent a frame that a shuttle could have carried.
  void note_long_frame() noexcept { ++long_frames_; }

  /// Whether some are going back and forth, or can be launched.
  [[nodiscard]] bool in_use() noexcept { return received_any_ || launched_ != 0 || launch(); }
  /// Whether there is one to send with.
  [[nodiscard]] bool available() noexcept { return held_ != 0 || launch(); }

  /// Needs available(), has_room(kWord), and a body of at most kMaxShuttleBody.
  void send(RingWriter& ring, Head head, Bytes body) noexcept {
    const auto number = static_cast<std::size_t>(std::countr_zero(held_));
    held_ &= held_ - 1;
    const std::size_t set = number / kShuttles;
    const std::size_t body_offset = kFirstBody + number % kShuttles * kShuttleStride;
    const std::size_t offset = body_offset - head.size_bytes();
    copy_bytes(sets_[set] + body_offset, body.data(), body.size());
    copy_head(reinterpret_cast<std::uint64_t*>(sets_[set] + offset), head);
    ring.write_reference(kInShuttle, set * kShuttleSetBytes + offset, head.size_bytes() + body.size());
  }

  struct Arrival {
    Bytes frame;
    /// For keep().
    unsigned bit;
  };
  /// Empty unless the frame that the peer names lies within one shuttle.
  [[nodiscard]] std::optional<Arrival> find(std::uint64_t place, std::size_t size) const noexcept {
    if (place >= 2 * kShuttleSetBytes) return std::nullopt;
    const std::size_t set = 1 - place / kShuttleSetBytes;
    const std::size_t offset = place % kShuttleSetBytes;
    const std::size_t into_all = offset - (kFirstBody - kMaxHead);
    const std::size_t number = into_all / kShuttleStride;
    if (number >= kShuttles || into_all % kShuttleStride + size > kShuttleStride) return std::nullopt;
    return Arrival{{sets_[set] + offset, size}, 1U << (set * kShuttles + number)};
  }
  /// The frame has been used, and its shuttle is ours to write.
  void keep(const Arrival& arrival) noexcept {
    held_ |= arrival.bit;
    received_any_ = true;
  }

 private:
  bool launch() noexcept {
    if (launched_ == kShuttles || long_frames_ < kLongFramesToLaunch) return false;
    if (launched_ == 0) {
      if (launchers_ == kShuttleChannels) return false;
      ++launchers_;
    }
    held_ = 1U << launched_++;
    return true;
  }

  /// Ours, then the peer's.
  std::array<std::byte*, 2> sets_;
  /// A bit for each, ours first.
  unsigned held_ = 0;
  unsigned launched_ = 0;
  bool received_any_ = false;
  std::uint64_t long_frames_ = 0;
  std::size_t& launchers_;
};

}  // namespace weft::shm
