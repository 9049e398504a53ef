#include "completion/completion_queue.hpp"

#include "base/text.hpp"

namespace weft {
namespace {

constexpr std::size_t kSpareSlots = 512;
/// A queue that a burst grew past this many spare slots shrinks again once it is empty.
constexpr std::size_t kMostSpareSlots = 65536;

}  // namespace

CompletionQueue::CompletionQueue(bool shared) : Waitable(shared), lock_(shared) { move_to_new_slots(0); }

void CompletionQueue::set_reserved(std::size_t reserved) noexcept {
  reserved_ = reserved;
  soft_end_ = slots_.get() + (capacity_ - reserved);
}

void CompletionQueue::move_to_new_slots(std::size_t reserved) {
  const auto size = static_cast<std::size_t>(tail_ - head_);
  const std::size_t spare = kSpareSlots + 2 * size;
  std::unique_ptr<Slot, Free> slots(static_cast<Slot*>(::operator new((spare + reserved) * sizeof(Slot))));
  tail_ = std::uninitialized_copy(head_, tail_, slots.get());
  head_ = slots.get();
  slots_ = std::move(slots);
  capacity_ = spare + reserved;
  set_reserved(reserved);
  oversized_ = spare > kMostSpareSlots;
  crowded_.store(false, std::memory_order_relaxed);
}

void CompletionQueue::reserve(std::size_t operations) {
  const std::lock_guard guard(lock_);
  move_to_new_slots(reserved_ + operations);
}

void CompletionQueue::unreserve(std::size_t operations) noexcept {
  const std::lock_guard guard(lock_);
  set_reserved(reserved_ - operations);
}

bool CompletionQueue::make_room() noexcept {
  try {
    move_to_new_slots(reserved_);
    return true;
  } catch (const std::bad_alloc&) {
    crowded_.store(true, std::memory_order_relaxed);
    oversized_ = true;  // so that emptying the queue ends the crowding
  }
  const auto size = static_cast<std::size_t>(tail_ - head_);
  std::memmove(slots_.get(), head_, size * sizeof(Slot));
  head_ = slots_.get();
  tail_ = head_ + size;
  if (size < capacity_) return true;
  warn("a completion is lost: its queue is full and memory has run out");
  return false;
}

void CompletionQueue::shrink() noexcept {
  oversized_ = false;
  crowded_.store(false, std::memory_order_relaxed);
  try {
    move_to_new_slots(reserved_);
  } catch (const std::bad_alloc&) {
  }
}

void CompletionQueue::push_failure(const fi_cq_tagged_entry& entry, int error, std::size_t overflow,
                                   std::string_view detail) noexcept {
  {
    const std::lock_guard guard(lock_);
    if (tail_ >= soft_end_ && !make_room()) return;
    Slot& slot = *tail_++ = {{entry, overflow}, error};
    try {
      if (!detail.empty()) details_.emplace_back(detail);
      slot.has_detail = !detail.empty();
    } catch (const std::bad_alloc&) {
    }
  }
  notify();
}

std::optional<FailedCompletion> CompletionQueue::take_failure() noexcept {
  const std::lock_guard guard(lock_);
  if (head_ == tail_ || head_->error == 0) return std::nullopt;
  FailedCompletion failure{head_->completion.entry, head_->error, head_->completion.source, {}};
  if (head_->has_detail) {
    failure.detail = std::move(details_.front());
    details_.pop_front();
  }
  advance_head(head_ + 1);
  return failure;
}

std::size_t CompletionQueue::size() noexcept {
  const std::lock_guard guard(lock_);
  return static_cast<std::size_t>(tail_ - head_);
}

}  // namespace weft
