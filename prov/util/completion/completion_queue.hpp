#pragma once

#include <rdma/fi_eq.h>

#include <cstring>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "base/copy.hpp"
#include "completion/waitable.hpp"

namespace weft {

struct Completion {
  /// Every other format is a prefix of this one.
  fi_cq_tagged_entry entry;
  fi_addr_t source;
};

struct FailedCompletion {
  fi_cq_tagged_entry entry;
  int error;
  std::size_t overflow;
  /// The cause as text, or the sender's address.
  std::string detail;
};

/// Grows as needed, so it never overruns. Successes and failures keep their order.
///
/// An operation must be able to complete even when memory has run out. So the queue always has room for every
/// operation that its endpoints might have in progress: they reserve() that, and accept no more while it is
/// crowded().
class CompletionQueue : public Waitable {
 public:
  explicit CompletionQueue(bool shared);

  void reserve(std::size_t operations);
  void unreserve(std::size_t operations) noexcept;
  [[nodiscard]] const std::atomic<bool>& crowded() const noexcept { return crowded_; }

  void push(const Completion& completion) noexcept {
    {
      const std::lock_guard guard(lock_);
      if (tail_ < soft_end_ || make_room()) [[likely]]
        append(completion);
    }
    notify();
  }
  [[nodiscard]] bool shared() const noexcept { return lock_.needed(); }
  /// Whether append() may stand in for push(), in a queue that is not shared.
  [[nodiscard]] bool takes_quickly() const noexcept { return tail_ < soft_end_ && !has_sleeper(); }
  void append(const Completion& completion) noexcept {
    Slot* const slot = tail_++;
    copy_words(slot->completion, completion);
    slot->error = 0;
  }
  void push_failure(const fi_cq_tagged_entry& entry, int error, std::size_t overflow,
                    std::string_view detail) noexcept;

  /// Drives progress, then copies up to `count` entries. Returns their number, -FI_EAVAIL or -FI_EAGAIN.
  /// `kShared` is what the queue was made with.
  template <typename Entry, bool kShared, typename Attached>
  [[gnu::always_inline]] ssize_t read(Entry* entries, std::size_t count, fi_addr_t* sources) noexcept {
    // Entries that are waiting go out first, but never so often that the endpoints starve.
    constexpr unsigned kReadsWithoutProgress = 16;
    // A caller that found nothing last time is probably waiting, and is spared the lock for that look.
    const bool waiting = kShared && left_empty_.load(std::memory_order_relaxed);
    if (kShared && !waiting) lock_.lock();
    if (waiting || head_ == tail_ || count == 0 || ++reads_ % kReadsWithoutProgress == 0) {
      if (kShared && !waiting) lock_.unlock();
      progress<Attached>();
      if constexpr (kShared) lock_.lock();
    }
    const ssize_t result = take(entries, count, sources);
    if constexpr (kShared) {
      left_empty_.store(result == -FI_EAGAIN, std::memory_order_relaxed);
      lock_.unlock();
    }
    return result;
  }

  /// The oldest entry, if it is a failure.
  [[nodiscard]] std::optional<FailedCompletion> take_failure() noexcept;
  [[nodiscard]] std::size_t size() noexcept;

 private:
  struct Slot {
    /// In a failure, `source` holds the overflow.
    Completion completion;
    int error = 0;
    bool has_detail = false;
  };

  template <typename Entry>
  [[gnu::always_inline]] ssize_t take(Entry* entries, std::size_t count, fi_addr_t* sources) noexcept {
    if (head_ == tail_) return -FI_EAGAIN;
    if (head_->error != 0) return -FI_EAVAIL;
    const Slot* const end = head_ + std::min(count, static_cast<std::size_t>(tail_ - head_));
    Slot* slot = head_;
    for (; slot != end && slot->error == 0; ++slot) {
      copy_words(*entries++, slot->completion);
      if (sources != nullptr) *sources++ = slot->completion.source;
    }
    const ssize_t taken = slot - head_;
    advance_head(slot);
    return taken;
  }

  void advance_head(Slot* head) noexcept {
    head_ = head;
    if (head_ != tail_) return;
    head_ = tail_ = slots_.get();  // keeps the slots in use few, and in the cache
    if (oversized_) [[unlikely]]
      shrink();
  }

  bool make_room() noexcept;
  void shrink() noexcept;
  void move_to_new_slots(std::size_t reserved);
  void set_reserved(std::size_t reserved) noexcept;

  struct Free {
    void operator()(Slot* slots) const noexcept { ::operator delete(slots); }
  };

  OptionalLock lock_;
  std::atomic<bool> crowded_{false};
  /// Only a hint, so it needs no order.
  std::atomic<bool> left_empty_{false};
  bool oversized_ = false;
  unsigned reads_ = 0;
  Slot* head_ = nullptr;
  Slot* tail_ = nullptr;
  /// The reserved room begins here.
  Slot* soft_end_ = nullptr;
  std::unique_ptr<Slot, Free> slots_;
  std::size_t capacity_ = 0;
  std::size_t reserved_ = 0;
  std::deque<std::string> details_;
};

}  // namespace weft
