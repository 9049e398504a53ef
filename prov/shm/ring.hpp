// The two ends of a ring.
#pragma once

#include <algorithm>
#include <cstring>

#include "base/copy.hpp"
#include "wire.hpp"

namespace weft::shm {

/// Word by word: the caller has just stored the head that way, and a wider load would wait for those stores.
inline void copy_head(std::uint64_t* to, Head head) noexcept {
  const volatile std::uint64_t* from = head.data();
  const std::size_t count = head.size();
#pragma GCC unroll 8
  for (std::size_t index = 0; index < kMaxHeadWords; ++index) {
    to[index] = from[index];
    if (index + 1 == count) return;
  }
}

/// In the entry of a loan whose frame has `size` bytes, a whole number of words.
inline std::atomic_ref<Verdict> verdict_in(std::uint64_t* entry, std::size_t size) noexcept {
  return std::atomic_ref(reinterpret_cast<Verdict&>(entry[size / kWord]));
}

class RingWriter {
 public:
  explicit RingWriter(Ring& ring) noexcept : ring_(&ring) {}

  /// Writes a frame if it fits one line and needs none of write()'s precautions.
  [[nodiscard]] bool try_write_line(Head head, Bytes body) noexcept {
    const std::size_t size = head.size_bytes() + body.size();
    const Position position = position_;
    if (size > kMaxLineFrame || position >= plain_until_) [[unlikely]]
      return false;
    std::uint64_t* const entry = at(position);
    position_ = position + kLine;
    fill(entry, head, body);
    publish(entry, link_word(position, size));
    if (position >= burst_from_) prefetch_for_writing(entry + kLinesAhead * (kLine / kWord));
    return true;
  }

  /// Whether there is room for an entry with `size` bytes behind its link word.
  [[nodiscard]] bool has_room(std::size_t size, Urgency urgency) noexcept {
    const Position end = position_after(position_, size);
    if (end <= limit(urgency)) return true;
    refresh();
    return end <= limit(urgency);
  }

  /// Needs has_room(), and a body of at most kMaxRingBody.
  void write(Head head, Bytes body, std::uint32_t marks = 0) noexcept {
    const std::size_t size = head.size_bytes() + body.size();
    std::uint64_t* const entry = at(position_);
    if (size > kMaxLineFrame) {
      // The receiver spins on the first line. Filling that last makes it change hands only once.
      const std::size_t first = kMaxLineFrame - std::min(head.size_bytes(), kMaxLineFrame);
      if (const Bytes rest = body.subspan(first); !rest.empty()) {
        copy_bytes(body_of(entry, head) + first, rest.data(), rest.size());
      }
      body = body.first(first);
      stale_until_ = position_after(position_, size) + kRingBytes;
    }
    commit(size, size | marks, [&] { fill(entry, head, body); });
  }

  /// Needs has_room(). Returns the verdict in the entry.
  std::atomic_ref<Verdict> write_loan(Head head, const LoanTerms& terms) noexcept {
    std::uint64_t* const entry = at(position_);
    write(head, std::as_bytes(std::span(&terms, 1)), kOnLoan);
    return verdict_in(entry, head.size_bytes() + sizeof terms);
  }

  /// Names a frame of `size` bytes at `offset`, kInPool or kInShuttle. Needs has_room(kWord).
  void write_reference(std::uint32_t where, std::size_t offset, std::size_t size) noexcept {
    commit(kWord, size | where, [&] { at(position_)[1] = offset; });
  }

  /// Asked after each write. No fence separates the two, so a receiver that clears Ring::hot goes on
  /// looking at the ring for kSettleTime.
  [[nodiscard]] bool needs_doorbell() const noexcept {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return ring_->hot.load(std::memory_order_relaxed) == 0;
  }

  /// Reads how far the receiver has got. An impossible answer is ignored, and makes the ring corrupt().
  Position refresh() noexcept {
    // Pairs with RingReader::publish: the receiver has finished with the bytes that we may now overwrite.
    const Position consumed = ring_->consumed.load(std::memory_order_acquire);
    if (consumed < consumed_ || consumed > position_) [[unlikely]] {
      corrupt_ = true;
    } else {
      consumed_ = consumed;
    }
    return consumed_;
  }

  /// Asks to be notified when the receiver next publishes. Returns false if that request stood already.
  /// A new one can cross a publication, so the caller must refresh() again after kSettleTime.
  bool request_room() noexcept {
    // Pairs with the exchange in RingReader::publish, so that refresh() sees what was published before it.
    return ring_->room_wanted.exchange(1, std::memory_order_seq_cst) == 0;
  }

  /// The peer has sent something, so the next frames may be an answer that it waits for.
  void end_burst() noexcept { burst_from_ = position_ + kBurstLines * kLine; }

  [[nodiscard]] bool streaming() const noexcept {
    return position_ >= burst_from_ + (kStreamLines - kBurstLines) * kLine;
  }

  /// Makes try_write_line() refuse until the next write().
  void stop() noexcept { plain_until_ = 0; }

  /// These flags carry no data, so they need no order.
  [[nodiscard]] bool loans_wanted() const noexcept {
    return ring_->loans_wanted.load(std::memory_order_relaxed) != 0;
  }
  void stop_lending() noexcept { ring_->loans_wanted.store(0, std::memory_order_relaxed); }
  [[nodiscard]] LoanAnswer& loan_answer() const noexcept { return ring_->loan_answer; }

  [[nodiscard]] Position position() const noexcept { return position_; }
  [[nodiscard]] Position consumed() const noexcept { return consumed_; }
  [[nodiscard]] bool corrupt() const noexcept { return corrupt_; }

 private:
  /// How far entries may reach.
  [[nodiscard]] Position limit(Urgency urgency) const noexcept {
    constexpr std::size_t kReserve = kReplyLines * kLine;
    // Small entries never use the end of the ring, so it does not count towards the reserve.
    constexpr std::size_t kUnusedEnd = kRingBytes - kLastEntry - kLine;
    const Position lap_ahead = consumed_ + kRingBytes;
    if (urgency == Urgency::reply) return lap_ahead;
    return lap_ahead - (consumed_ % kRingBytes < kReserve ? kReserve + kUnusedEnd : kReserve);
  }

  [[nodiscard]] std::uint64_t* at(Position position) const noexcept {
    return ring_->words.data() + position % kRingBytes / kWord;
  }
  static std::byte* body_of(std::uint64_t* entry, Head head) noexcept {
    return reinterpret_cast<std::byte*>(entry + 1 + head.size());
  }
  static void fill(std::uint64_t* entry, Head head, Bytes body) noexcept {
    copy_head(entry + 1, head);
    copy_short(body_of(entry, head), body.data(), body.size());
  }
  static void publish(std::uint64_t* entry, std::uint64_t word) noexcept {
    // Pairs with RingReader::link_word.
    std::atomic_ref(*entry).store(word, std::memory_order_release);
  }

  template <typename Fill>
  void commit(std::size_t size, std::size_t label, Fill fill_first_line) noexcept {
    const Position next = position_after(position_, size);
    const bool stale = next < stale_until_;
    if (stale) {
      // Payload of the last lap must not pass for the next link word.
      const std::atomic_ref word(*at(next));
      if (static_cast<std::uint32_t>(word.load(std::memory_order_relaxed)) == stamp(next)) {
        word.store(0, std::memory_order_relaxed);
      }
    }
    fill_first_line();
    publish(at(position_), link_word(position_, label));
    // The next frame is likely as long. Its first line stays with the receiver, which spins on it, so a burst
    // claims the frame after that.
    const std::size_t length = whole_lines(kWord + size);
    const bool burst = length != kLine && position_ >= burst_from_;
    for (std::size_t line = burst ? length : kLine; line < (burst ? 2 * length : length); line += kLine)
      prefetch_for_writing(at(next + line));
    position_ = next;
    const Position last_entry = next - next % kRingBytes + kLastEntry;
    plain_until_ = stale ? 0 : std::min(last_entry, limit(Urgency::ordinary));
  }

  Ring* ring_;
  Position position_ = 0;
  /// Before this, a line is free, is not the lap's last, and is not followed by stale payload.
  Position plain_until_ = 0;
  /// Lines before this may begin with payload of the last lap.
  Position stale_until_ = 0;
  Position burst_from_ = 0;
  Position consumed_ = 0;
  bool corrupt_ = false;
};

class RingReader {
 public:
  RingReader() = default;
  explicit RingReader(Ring& ring) noexcept : entry_(ring.words.data()), ring_(&ring) {}

  [[nodiscard]] std::uint64_t link_word() const noexcept {
    // Pairs with RingWriter::publish.
    return std::atomic_ref(*entry_).load(std::memory_order_acquire);
  }
  /// Whether link_word() gave the beginning of a new entry.
  [[nodiscard]] bool is_new(std::uint64_t word) const noexcept {
    return static_cast<std::uint32_t>(word) == stamp(position_);
  }
  [[nodiscard]] const std::byte* frame() const noexcept {
    return reinterpret_cast<const std::byte*>(entry_ + 1);
  }
  /// Atomic so that it is read once, although the sender could change it.
  [[nodiscard]] std::uint64_t reference() const noexcept {
    return std::atomic_ref(entry_[1]).load(std::memory_order_relaxed);
  }

  /// Passes an entry with `size` bytes behind its link word, at most kMaxRingFrame.
  void advance(std::size_t size) noexcept {
    position_ = position_after(position_, size);
    entry_ = &ring_->words[position_ % kRingBytes / kWord];
  }

  /// As advance(), for an entry of one line.
  void advance_line() noexcept {
    if (position_ % kRingBytes == kLastEntry) [[unlikely]]
      return advance(kMaxLineFrame);
    position_ += kLine;
    entry_ += kLine / kWord;
  }

  /// Starts to fetch the line `lines` ahead.
  void prefetch(std::size_t lines) const noexcept { __builtin_prefetch(entry_ + lines * (kLine / kWord)); }

  [[nodiscard]] bool should_publish() const noexcept { return position_ - published_ >= kPublishBytes; }

  /// Gives the room back. Returns true if the sender asked to be notified of that.
  [[nodiscard]] bool publish() noexcept {
    published_ = position_;
    ring_->consumed.store(position_, std::memory_order_release);  // pairs with RingWriter::refresh
    std::atomic_signal_fence(std::memory_order_seq_cst);          // no fence: see RingWriter::request_room
    return ring_->room_wanted.load(std::memory_order_relaxed) != 0 &&
           ring_->room_wanted.exchange(0, std::memory_order_seq_cst) != 0;
  }

  /// Stores only a change, since the sender reads that line for each frame.
  void want_loans(bool wanted) noexcept {
    if (ring_->loans_wanted.load(std::memory_order_relaxed) != (wanted ? 1 : 0))
      ring_->loans_wanted.store(wanted ? 1 : 0, std::memory_order_relaxed);
  }
  [[nodiscard]] LoanAnswer& loan_answer() const noexcept { return ring_->loan_answer; }
  [[nodiscard]] std::atomic_ref<Verdict> loan_verdict(std::size_t size) const noexcept {
    return verdict_in(entry_, size);
  }
  [[nodiscard]] Position position() const noexcept { return position_; }

  /// Sequentially consistent so that the caller's next look at the ring comes after it.
  void set_hot(bool hot) noexcept { ring_->hot.store(hot ? 1 : 0, std::memory_order_seq_cst); }

 private:
  std::uint64_t* entry_ = nullptr;
  Position position_ = 0;
  Position published_ = 0;
  Ring* ring_ = nullptr;
};

}  // namespace weft::shm
