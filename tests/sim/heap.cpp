#include "heap.hpp"

#include <malloc.h>

#include <cstdlib>
#include <new>

#include "fake_verbs.hpp"

namespace {

using weft::sim::heap;

void* allocate(std::size_t size, std::size_t alignment = alignof(std::max_align_t)) noexcept {
  const bool ours = !weft::fake::inside();
  if (ours && heap.fallible && heap.failures != 0) {
    if (heap.successes == 0) {
      --heap.failures;
      return nullptr;
    }
    --heap.successes;
  }
  void* block = nullptr;
  if (posix_memalign(&block, alignment, size) != 0) return nullptr;
  ++heap.blocks;
  heap.bytes += ours ? malloc_usable_size(block) + sizeof(std::size_t) : 0;
  return block;
}

void release(void* block) noexcept {
  if (block == nullptr) return;
  --heap.blocks;
  heap.bytes -= weft::fake::inside() ? 0 : malloc_usable_size(block) + sizeof(std::size_t);
  std::free(block);
}

void* or_throw(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

}  // namespace

// A sanitizer brings its own of each form, so none may be left to call another.
void* operator new(std::size_t size) { return or_throw(allocate(size)); }
void* operator new[](std::size_t size) { return or_throw(allocate(size)); }
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept { return allocate(size); }
void* operator new[](std::size_t size, const std::nothrow_t& /*tag*/) noexcept { return allocate(size); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return or_throw(allocate(size, static_cast<std::size_t>(alignment)));
}
void operator delete(void* block) noexcept { release(block); }
void operator delete[](void* block) noexcept { release(block); }
void operator delete(void* block, std::size_t /*size*/) noexcept { release(block); }
void operator delete[](void* block, std::size_t /*size*/) noexcept { release(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { release(block); }
void operator delete(void* block, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  release(block);
}
