#pragma once

#include <string_view>

#include "completion/completion_queue.hpp"
#include "completion/counter.hpp"

namespace weft {

/// Where one direction of an endpoint reports. It keeps room in the queue for every operation in progress.
class Outlet {
 public:
  Outlet() = default;
  Outlet(const Outlet&) = delete;
  ~Outlet() {
    if (queue_ != nullptr) queue_->unreserve(room_);
  }

  void bind(CompletionQueue& queue, bool selective) {
    queue.reserve(room_);
    queue_ = &queue;
    crowded_ = &queue.crowded();
    forced_ = selective ? 0 : FI_COMPLETION;
    allowed_ = ~std::uint64_t{0};
  }
  [[nodiscard]] CompletionQueue* queue() const noexcept { return queue_; }

  /// A call's flags, with FI_COMPLETION set exactly if a success must be reported. The masks change nothing,
  /// but
  /// tell the compiler that no other flag does.
  [[nodiscard]] std::uint64_t effective(std::uint64_t flags) const noexcept {
    return (flags | (forced_ & FI_COMPLETION)) & (allowed_ | ~FI_COMPLETION);
  }

  /// The flag carries no data, so it needs no order.
  [[nodiscard]] bool crowded() const noexcept { return crowded_->load(std::memory_order_relaxed); }
  [[nodiscard]] bool has_room() const noexcept { return open < deepest && !crowded(); }
  /// For one more operation. Returns false if the caller must read completions first.
  bool make_room() {
    if (open >= room_) {
      const std::size_t more = 2 * open - room_;
      if (queue_ != nullptr) queue_->reserve(more);
      room_ += more;
    }
    deepest = std::max(deepest, open + 1);
    return !crowded();
  }

  void succeed(std::uint64_t effective_flags, const Completion& completion, Counter* counter) const noexcept {
    if ((effective_flags & FI_COMPLETION) != 0) queue_->push(completion);
    if (counter != nullptr) counter->count(false);
  }

  void fail(const fi_cq_tagged_entry& entry, int error, std::string_view detail, Counter* counter,
            std::size_t overflow = 0) const noexcept {
    if (queue_ != nullptr) queue_->push_failure(entry, error, overflow, detail);
    if (counter != nullptr) counter->count(true);
  }

  /// Operations accepted and not yet reported.
  std::size_t open = 0;
  /// The most that there has been room for.
  std::size_t deepest = 0;

 private:
  static constexpr std::atomic<bool> kNever{false};

  CompletionQueue* queue_ = nullptr;
  const std::atomic<bool>* crowded_ = &kNever;
  std::uint64_t forced_ = 0;
  std::uint64_t allowed_ = ~FI_COMPLETION;
  std::size_t room_ = 256;
};

/// By the flag that each was bound with.
struct Counters {
  Counter* send = nullptr;
  Counter* receive = nullptr;
  Counter* read = nullptr;
  Counter* write = nullptr;
  Counter* remote_read = nullptr;
  Counter* remote_write = nullptr;
};

}  // namespace weft
