#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace weft {

/// Look-ups in a large table land anywhere, and with small pages each would also miss the TLB.
void prefer_huge_pages(void* memory, std::size_t size) noexcept;

/// A hash table whose entries stand in it, so that a look-up touches one cache line or so. They move when
/// another is added or erased. A Slot has `key`, `used()`, which is false by default, a static `hash(key)`,
/// and kSlotsPerKey, which says how sparse the table is kept.
template <typename Slot>
class FlatTable {
 public:
  using Key = decltype(Slot::key);

  [[nodiscard]] bool empty() const noexcept { return used_ == 0; }

  /// Where `key` is, or the free slot where it belongs.
  [[nodiscard]] const Slot& slot_for(Key key) const noexcept {
    std::size_t at = Slot::hash(key) & mask_;
    while (slots_[at].used() && slots_[at].key != key) at = (at + 1) & mask_;
    return slots_[at];
  }
  [[nodiscard]] Slot& slot_for(Key key) noexcept {
    return const_cast<Slot&>(std::as_const(*this).slot_for(key));
  }

  /// Call before looking for a slot to fill().
  void reserve_one() {
    if (Slot::kSlotsPerKey * (used_ + 1) > slots_.size()) grow();
  }
  void fill(Slot& free, Slot entry) noexcept {
    free = std::move(entry);
    ++used_;
  }

  void erase(Slot& slot) noexcept {
    // Close the gap, so that no look-up stops short and no tombstone slows later ones.
    auto hole = static_cast<std::size_t>(&slot - slots_.data());
    for (std::size_t at = (hole + 1) & mask_; slots_[at].used(); at = (at + 1) & mask_) {
      if (((at - Slot::hash(slots_[at].key)) & mask_) >= ((at - hole) & mask_)) {
        slots_[hole] = std::move(slots_[at]);
        hole = at;
      }
    }
    slots_[hole] = {};
    --used_;
  }

  void clear() noexcept {
    for (Slot& slot : slots_) slot = {};
    used_ = 0;
  }

  /// Used or not.
  [[nodiscard]] const std::vector<Slot>& slots() const noexcept { return slots_; }

 private:
  static constexpr std::size_t kFirstSlots = 64;

  [[gnu::noinline]] void grow() {
    std::vector<Slot> fresh;
    fresh.reserve(2 * slots_.size());
    prefer_huge_pages(fresh.data(), fresh.capacity() * sizeof(Slot));
    fresh.resize(2 * slots_.size());
    std::vector<Slot> old = std::exchange(slots_, std::move(fresh));
    mask_ = slots_.size() - 1;
    for (Slot& slot : old) {
      if (slot.used()) slot_for(slot.key) = std::move(slot);
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(kFirstSlots);
  std::size_t mask_ = kFirstSlots - 1;
  std::size_t used_ = 0;
};

}  // namespace weft
