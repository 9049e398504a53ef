#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>

namespace weft {

/// Keeps small freed blocks for reuse, so that steady traffic never reaches the allocator while the memory of
/// a burst still goes back to it. Not thread-safe.
class BlockCache {
 public:
  /// Larger blocks always come from the allocator.
  static constexpr std::size_t kLargest = 1280;

  BlockCache() = default;
  BlockCache(const BlockCache&) = delete;
  ~BlockCache() {
    for (Shelf& shelf : shelves_) {
      while (shelf.top != nullptr) ::operator delete(pop(shelf));
    }
  }

  [[nodiscard]] void* allocate(std::size_t size) {
    if (size > kLargest) return ::operator new(size);
    Shelf& shelf = shelves_[shelf_of(size)];
    if (shelf.top == nullptr) [[unlikely]]
      return ::operator new(shelf_of(size) * kStep);
    return pop(shelf);
  }

  /// Whether allocate() and release() need no call.
  [[nodiscard]] bool has_spare(std::size_t size) const noexcept {
    return shelves_[shelf_of(size)].top != nullptr;
  }
  [[nodiscard]] bool keeps(std::size_t size) const noexcept {
    return shelves_[shelf_of(size)].count != kKept;
  }

  void release(void* block, std::size_t size) noexcept {
    if (size > kLargest || !keeps(size)) [[unlikely]]
      return ::operator delete(block);
    Shelf& shelf = shelves_[shelf_of(size)];
    shelf.top = new (block) Block{shelf.top};
    ++shelf.count;
  }

 private:
  static constexpr std::size_t kStep = 8;
#ifdef WEFT_SANITIZED
  static constexpr std::size_t kKept = 0;  // reuse would hide a use after free
#else
  static constexpr std::size_t kKept = 256;
#endif

  struct Block {
    Block* next;
  };
  struct Shelf {
    Block* top = nullptr;
    std::size_t count = 0;
  };

  static constexpr std::size_t shelf_of(std::size_t size) { return (size + kStep - 1) / kStep; }
  static Block* pop(Shelf& shelf) noexcept {
    Block* const block = shelf.top;
    shelf.top = block->next;
    --shelf.count;
    return block;
  }

  std::array<Shelf, kLargest / kStep + 1> shelves_{};
};

}  // namespace weft
