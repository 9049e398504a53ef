#include "match/unexpected_queue.hpp"

#include <new>

namespace weft::match {

struct UnexpectedQueue::Table {
  Shape shape;
  /// The newest entry that is filed here, or the list's sentinel.
  Chain* last;
  KeyIndex index;
};

struct Filing : Chain {
  Unexpected* entry;
  UnexpectedQueue::Table* table;
  Filing* sibling;
};

UnexpectedQueue::UnexpectedQueue() noexcept { all_.make_alone(); }
UnexpectedQueue::~UnexpectedQueue() = default;

Unexpected* UnexpectedQueue::search(const Pattern& pattern) noexcept {
  const Shape shape = pattern.shape();
  Table* table = nullptr;
  for (const auto& candidate : tables_) table = candidate->shape == shape ? candidate.get() : table;
  if (table != nullptr) {
    if (Chain* const node = table->index.oldest(pattern.key())) return static_cast<Filing*>(node)->entry;
  }

  std::size_t passed = 0;
  Chain* node = (table != nullptr ? table->last : &all_)->next;
  for (; node != &all_ && !pattern.takes(static_cast<Unexpected*>(node)->key); node = node->next) ++passed;
  if (passed > kScanDepth) catch_up(table, shape);
  return node == &all_ ? nullptr : static_cast<Unexpected*>(node);
}

void UnexpectedQueue::catch_up(Table* table, Shape shape) noexcept {
  try {
    if (table == nullptr) {
      if (tables_.size() == kMostShapes) return;
      table = tables_.emplace_back(std::make_unique<Table>(Table{shape, &all_, {}})).get();
    }
    while (table->last->next != &all_) {
      auto& entry = static_cast<Unexpected&>(*table->last->next);
      table->index.reserve_one();
      entry.filings = new Filing{{}, &entry, table, entry.filings};
      table->index.append(shape.key_of(entry.key), *entry.filings);
      table->last = &entry;
    }
  } catch (const std::bad_alloc&) {
  }
}

void UnexpectedQueue::unfile(Unexpected& entry) noexcept {
  while (entry.filings != nullptr) {
    const std::unique_ptr<Filing> filing(std::exchange(entry.filings, entry.filings->sibling));
    Table* const table = filing->table;
    table->index.erase(table->shape.key_of(entry.key), *filing);
    if (table->last == &entry) table->last = entry.previous;
    if (table->index.empty()) std::erase_if(tables_, [&](const auto& t) { return t.get() == table; });
  }
}

}  // namespace weft::match
