#include "match/key_index.hpp"

#include <utility>

namespace weft::match {

void KeyIndex::append(Key key, Chain& node) noexcept {
  Slot& slot = slots_[position(key)];
  if (slot.oldest != nullptr) return node.link_before(*slot.oldest);
  node.make_alone();
  slot = {key, &node};
  ++keys_;
}

void KeyIndex::erase(Key key, Chain& node) noexcept {
  std::size_t hole = position(key);
  if (!node.alone()) {
    if (slots_[hole].oldest == &node) slots_[hole].oldest = node.next;
    return node.unlink();
  }
  // Close the gap, so that no look-up stops short and no tombstone slows later ones.
  for (std::size_t at = (hole + 1) & mask_; slots_[at].oldest != nullptr; at = (at + 1) & mask_) {
    if (((at - home(slots_[at].key)) & mask_) >= ((at - hole) & mask_)) {
      slots_[hole] = slots_[at];
      hole = at;
    }
  }
  slots_[hole].oldest = nullptr;
  --keys_;
}

void KeyIndex::grow() {
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
  mask_ = slots_.size() - 1;
  for (const Slot& slot : old) {
    if (slot.oldest != nullptr) slots_[position(slot.key)] = slot;
  }
}

}  // namespace weft::match
