#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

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
  [[nodiscard]] bool empty() const noexcept { return keys_ == 0; }
  [[nodiscard]] Chain* oldest(Key key) const noexcept { return slots_[position(key)].oldest; }

  /// Makes the next append() unable to fail.
  void reserve_one() {
    if (kSlotsPerKey * (keys_ + 1) > slots_.size()) grow();
  }
  void append(Key key, Chain& node) noexcept;
  void erase(Key key, Chain& node) noexcept;
  void clear() noexcept;

  template <typename Visit>
  void for_each(Visit visit) const {
    for (const Slot& slot : slots_) {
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
  /// Sparse, because the usual look-up is a miss, which ends at the first free slot.
  static constexpr std::size_t kSlotsPerKey = 3;
  static constexpr std::size_t kFirstSlots = 64;

  struct Slot {
    Key key;
    Chain* oldest = nullptr;
  };

  [[nodiscard]] std::size_t home(Key key) const noexcept { return mix(key.tag, key.source) & mask_; }
  /// Where `key` is, or the free slot where it belongs.
  [[nodiscard]] std::size_t position(Key key) const noexcept {
    std::size_t at = home(key);
    while (slots_[at].oldest != nullptr && slots_[at].key != key) at = (at + 1) & mask_;
    return at;
  }
  void grow();

  std::vector<Slot> slots_{kFirstSlots};
  std::size_t mask_ = kFirstSlots - 1;
  std::size_t keys_ = 0;
};

}  // namespace weft
