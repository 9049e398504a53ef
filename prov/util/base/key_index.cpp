#include "base/key_index.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

namespace weft {
namespace {

/// Look-ups in a large table land anywhere, and with small pages each would also miss the TLB.
void prefer_huge_pages(void* memory, std::size_t size) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(memory) % kHugePage;
  if (size < skipped + kHugePage) return;
  madvise(static_cast<std::byte*>(memory) + skipped, (size - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace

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

void KeyIndex::clear() noexcept {
  std::fill(slots_.begin(), slots_.end(), Slot{});
  keys_ = 0;
}

void KeyIndex::grow() {
  std::vector<Slot> fresh;
  fresh.reserve(2 * slots_.size());
  prefer_huge_pages(fresh.data(), fresh.capacity() * sizeof(Slot));
  fresh.resize(2 * slots_.size());
  const std::vector<Slot> old = std::exchange(slots_, std::move(fresh));
  mask_ = slots_.size() - 1;
  for (const Slot& slot : old) {
    if (slot.oldest != nullptr) slots_[position(slot.key)] = slot;
  }
}

}  // namespace weft
