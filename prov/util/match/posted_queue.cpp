#include "match/posted_queue.hpp"

#include <algorithm>
#include <new>

namespace weft::match {
namespace {

Key context_key(void* context) { return {reinterpret_cast<std::uintptr_t>(context), 0}; }

}  // namespace

Posted* PostedQueue::find_filed(Key message) const noexcept {
  Posted* oldest = nullptr;
  for (const auto& table : tables_) {
    Chain* const node = table->index.oldest(table->shape.key_of(message));
    if (node == nullptr) continue;
    // In a deep queue the entry is in no cache, and its owner's part will be needed next.
    for (std::size_t offset = 0; offset <= 2 * sizeof(Posted); offset += 64)
      __builtin_prefetch(reinterpret_cast<char*>(node) + offset);
    if (oldest == nullptr || posted(*node).age < oldest->age) oldest = &posted(*node);
  }
  for (Chain* node = odd_.next; node != &odd_; node = node->next) {
    Posted& entry = posted(*node);
    if (entry.pattern.takes(message)) return oldest != nullptr && oldest->age < entry.age ? oldest : &entry;
    if (oldest != nullptr && oldest->age < entry.age) break;
  }
  return oldest;
}

Posted* PostedQueue::find_fresh(Key message) noexcept {
  std::size_t passed = 0;
  Chain* node = fresh_.next;
  for (; node != &fresh_ && !posted(*node).pattern.takes(message); node = node->next) ++passed;
  Posted* const found = node == &fresh_ ? nullptr : &posted(*node);
  if (passed > kScanDepth) file_fresh();
  return found;
}

void PostedQueue::file_fresh() noexcept {
  try {
    while (!fresh_.alone()) file(posted(*fresh_.next));
  } catch (const std::bad_alloc&) {
  }
}

void PostedQueue::file(Posted& entry) {
  const Shape shape = entry.pattern.shape();
  auto table = std::find_if(tables_.begin(), tables_.end(), [&](const auto& t) { return t->shape == shape; });
  if (contexts_) contexts_->reserve_one();
  if (table == tables_.end() && tables_.size() < kMostShapes) {
    table = tables_.insert(table, std::make_unique<PostedShape>(PostedShape{shape, {}}));
  }
  entry.table = table == tables_.end() ? nullptr : table->get();
  if (entry.table != nullptr) entry.table->index.reserve_one();

  MatchChain& node = entry;
  node.unlink();
  if (entry.table != nullptr) {
    entry.table->index.append(entry.pattern.key(), node);
  } else {
    node.link_before(odd_);
  }
  if (contexts_) contexts_->append(context_key(entry.context), static_cast<ContextChain&>(entry));
  entry.age = ++last_age_;
  ++filed_;
}

void PostedQueue::erase_filed(Posted& entry) noexcept {
  MatchChain& node = entry;
  if (entry.table == nullptr) {
    node.unlink();
  } else {
    entry.table->index.erase(entry.pattern.key(), node);
    if (entry.table->index.empty())
      std::erase_if(tables_, [&](const auto& t) { return t.get() == entry.table; });
  }
  if (contexts_) contexts_->erase(context_key(entry.context), static_cast<ContextChain&>(entry));
  if (--filed_ == 0) contexts_.reset();
}

void PostedQueue::index_contexts() noexcept {
  try {
    auto contexts = std::make_unique<KeyIndex>();
    for_each([&](Posted& entry) {
      if (entry.age == 0) return;
      contexts->reserve_one();
      contexts->append(context_key(entry.context), static_cast<ContextChain&>(entry));
    });
    contexts_ = std::move(contexts);
  } catch (const std::bad_alloc&) {
  }
}

Posted* PostedQueue::find_by_context(void* context) noexcept {
  std::size_t passed = 0;
  for (Chain* node = fresh_.next; node != &fresh_; node = node->next, ++passed) {
    if (posted(*node).context != context) continue;
    Posted& found = posted(*node);
    if (passed > kScanDepth) file_fresh();
    return &found;
  }
  if (passed > kScanDepth) file_fresh();
  if (filed_ == 0) return nullptr;

  if (!contexts_) index_contexts();
  if (contexts_) {
    return static_cast<Posted*>(static_cast<ContextChain*>(contexts_->oldest(context_key(context))));
  }
  Posted* found = nullptr;
  for_each([&](Posted& entry) { found = entry.context == context ? &entry : found; });
  return found;
}

std::vector<Posted*> PostedQueue::entries() const {
  std::vector<Posted*> all;
  for_each([&](Posted& entry) { all.push_back(&entry); });
  std::sort(all.begin(), all.begin() + static_cast<std::ptrdiff_t>(filed_),
            [](const Posted* left, const Posted* right) { return left->age < right->age; });
  return all;
}

}  // namespace weft::match
