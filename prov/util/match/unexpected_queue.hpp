#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "match/pattern.hpp"

namespace weft::match {

struct Filing;

/// What the queue needs of a message. Its owner sets `key`.
struct Unexpected : Chain {
  Key key;
  /// One for each table that holds it.
  Filing* filings;
};

/// Messages that no receive has taken yet, in order of arrival. When a search would scan far, the list is
/// filed into a hash table for that receive's shape. A table covers a prefix of the list, and catches up only
/// when the rest grows long, so a message that is taken soon is never hashed.
class UnexpectedQueue {
 public:
  UnexpectedQueue() noexcept;
  UnexpectedQueue(const UnexpectedQueue&) = delete;
  /// The entries must have been erased.
  ~UnexpectedQueue();

  [[nodiscard]] bool empty() const noexcept { return all_.alone(); }
  [[nodiscard]] Unexpected& oldest() const noexcept { return static_cast<Unexpected&>(*all_.next); }

  void push(Unexpected& entry) noexcept {
    entry.filings = nullptr;
    entry.link_before(all_);
  }

  /// The oldest message that `pattern` takes, or null. It stays in the queue.
  [[nodiscard]] Unexpected* find(const Pattern& pattern) noexcept {
    if (empty()) return nullptr;
    return pattern.takes(oldest().key) ? &oldest() : search(pattern);
  }

  void erase(Unexpected& entry) noexcept {
    if (entry.filings != nullptr) unfile(entry);
    entry.unlink();
  }

  /// Newest first, by a scan.
  template <typename Test>
  [[nodiscard]] Unexpected* find_if(Test test) const {
    for (Chain* node = all_.previous; node != &all_; node = node->previous) {
      if (test(static_cast<Unexpected&>(*node))) return static_cast<Unexpected*>(node);
    }
    return nullptr;
  }

  struct Table;

 private:
  [[nodiscard]] Unexpected* search(const Pattern& pattern) noexcept;
  /// Stops early if memory runs out: searches are then slower, but still right.
  void catch_up(Table* table, Shape shape) noexcept;
  void unfile(Unexpected& entry) noexcept;

  Chain all_;
  std::vector<std::unique_ptr<Table>> tables_;
};

}  // namespace weft::match
