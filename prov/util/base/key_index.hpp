#pragma once

#include <cstddef>
#include <cstdint>

#include "base/flat_table.hpp"
#include "base/hash.hpp"

namespace weft {

/// A node of a circular list. The same node serves in a list with a sentinel and in a KeyIndex, which has
/// none.
struct Chain {
  Chain* next;
  Chain* previous;

  void make_alone() noexcept { next = previous = this; }
  [[nodiscard]] bool alone() const noexcept { return next == this; }
  void link_before(Chain& other) noexcept {
    Chain* const last = other.previous;
    next = &other;
    previous = last;
    last->next = this;
    other.previous = this;
  }
  void unlink() const noexcept {
    Chain* const before = previous;
    Chain* const after = next;
    before->next = after;
    after->previous = before;
  }
};

struct Key {
  std::uint64_t tag = 0;
  std::uint64_t source = 0;
  friend bool operator==(const Key&, const Key&) = default;
};

/// Maps each key to its nodes, oldest first. The keys stand in the table, so a miss touches no node, and a
/// key with many nodes slows no other.
class KeyIndex {
 public:
  [[nodiscard]] bool empty() const noexcept { return table_.empty(); }
  [[nodiscard]] Chain* oldest(Key key) const noexcept { return table_.slot_for(key).oldest; }

  /// Makes the next append() unable to fail.
  void reserve_one() { table_.reserve_one(); }
  void append(Key key, Chain& node) noexcept {
    Slot& slot = table_.slot_for(key);
    if (slot.used()) return node.link_before(*slot.oldest);
    node.make_alone();
    table_.fill(slot, {key, &node});
  }
  void erase(Key key, Chain& node) noexcept {
    Slot& slot = table_.slot_for(key);
    if (node.alone()) return table_.erase(slot);
    if (slot.oldest == &node) slot.oldest = node.next;
    node.unlink();
  }

  template <typename Visit>
  void for_each(Visit visit) const {
    for (const Slot& slot : table_.slots()) {
      if (slot.oldest == nullptr) continue;
      Chain* node = slot.oldest;
      do {
        Chain* const next = node->next;
        visit(*node);
        node = next;
      } while (node != slot.oldest);
    }
  }

 private:
  struct Slot {
    /// Sparse, because the usual look-up is a miss, which ends at the first free slot.
    static constexpr std::size_t kSlotsPerKey = 3;
    static std::size_t hash(Key key) noexcept { return mix(key.tag, key.source); }
    [[nodiscard]] bool used() const noexcept { return oldest != nullptr; }

    Key key;
    Chain* oldest = nullptr;
  };

  FlatTable<Slot> table_;
};

}  // namespace weft
