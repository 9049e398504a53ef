#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "match/pattern.hpp"

namespace weft::match {

struct PostedShape {
  Shape shape;
  KeyIndex index;
};

struct MatchChain : Chain {};
struct ContextChain : Chain {};

/// What the queue needs of a receive. Its owner sets `pattern` and `context`.
struct Posted : MatchChain, ContextChain {
  Pattern pattern;
  void* context;
  /// Zero until the entry is filed; then its place in the order of posting.
  std::uint64_t age;
  /// Where it is filed: null in the list of odd shapes.
  PostedShape* table;
};

/// Posted receives. New entries join a plain list, which is all that in-order traffic needs. When a search
/// would scan far, the whole list is filed into one hash table for each shape. So every filed entry is older
/// than every listed one, and each entry is hashed at most once.
class PostedQueue {
 public:
  PostedQueue() noexcept {
    fresh_.make_alone();
    odd_.make_alone();
  }
  PostedQueue(const PostedQueue&) = delete;

  void push(Posted& entry) noexcept {
    entry.age = 0;
    entry.MatchChain::link_before(fresh_);
  }

  /// The oldest receive that takes `message`, or null. It stays in the queue.
  [[nodiscard]] Posted* find(Key message) noexcept {
    if (filed_ != 0) {
      if (Posted* const entry = find_filed(message)) return entry;
    }
    if (fresh_.alone()) return nullptr;
    Posted& first = posted(*fresh_.next);
    return first.pattern.takes(message) ? &first : find_fresh(message);
  }

  /// As find(), but null also unless the answer is the first entry that is not filed. Without `kPastFiled`
  /// it makes no call, and is null whenever any entry is filed.
  template <bool kPastFiled>
  [[nodiscard]] Posted* find_at_front(Key message) noexcept {
    if ((!kPastFiled && filed_ != 0) || fresh_.alone()) return nullptr;
    Posted& first = posted(*fresh_.next);
    return first.pattern.takes(message) && !(kPastFiled && filed_ != 0 && find_filed(message) != nullptr)
               ? &first
               : nullptr;
  }

  static void erase_unfiled(Posted& entry) noexcept { entry.MatchChain::unlink(); }
  void erase(Posted& entry) noexcept {
    if (entry.age == 0) [[likely]]
      return erase_unfiled(entry);
    erase_filed(entry);
  }

  [[nodiscard]] Posted* find_by_context(void* context) noexcept;
  /// Every entry, oldest first.
  [[nodiscard]] std::vector<Posted*> entries() const;

  /// In no order. `visit` must not change the queue, but may destroy the entry if the queue is not used
  /// again.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (const auto& table : tables_) table->index.for_each([&](Chain& node) { visit(posted(node)); });
    for (const Chain* list : {&odd_, &fresh_}) {
      for (Chain* node = list->next; node != list;) visit(posted(*std::exchange(node, node->next)));
    }
  }

 private:
  static Posted& posted(Chain& node) noexcept { return static_cast<Posted&>(static_cast<MatchChain&>(node)); }

  [[nodiscard]] Posted* find_filed(Key message) const noexcept;
  [[nodiscard]] Posted* find_fresh(Key message) noexcept;
  /// Stops early if memory runs out: searches are then slower, but still right.
  void file_fresh() noexcept;
  void file(Posted& entry);
  void erase_filed(Posted& entry) noexcept;
  void index_contexts() noexcept;

  Chain fresh_;
  std::size_t filed_ = 0;
  std::vector<std::unique_ptr<PostedShape>> tables_;
  Chain odd_;
  std::uint64_t last_age_ = 0;
  /// Of all filed entries, from the first cancellation in a deep queue on.
  std::unique_ptr<KeyIndex> contexts_;
};

}  // namespace weft::match
