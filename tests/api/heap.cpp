// Wraps glibc's allocator. A block that libfabric's code asks for while a meter exists ends in a mark.
#include "api/heap.hpp"

#include <link.h>
#include <malloc.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <span>
#include <string_view>

#include "support/surroundings.hpp"

namespace weft::test {
namespace {

/// libfabric's code, or nothing while no block is to be marked.
constinit std::atomic<std::uintptr_t> code_start = 0;
constinit std::atomic<std::size_t> code_size = 0;
constinit std::atomic<std::size_t> marked_bytes = 0;

int find_libfabric(dl_phdr_info* library, std::size_t /*size*/, void* /*context*/) {
  if (std::string_view(library->dlpi_name).find("/libfabric.so") == std::string_view::npos) return 0;
  for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    code_start = library->dlpi_addr + segment.p_vaddr;
    code_size = segment.p_memsz;
  }
  return 1;
}

}  // namespace

HeapMeter::HeapMeter() : earlier_(marked_bytes) {
  if (link_name() == "core") dl_iterate_phdr(find_libfabric, nullptr);
}

HeapMeter::~HeapMeter() { code_size = 0; }

std::size_t HeapMeter::below() const { return marked_bytes - earlier_; }

std::size_t HeapMeter::bytes() const { return heap_bytes() - below(); }

}  // namespace weft::test

// A sanitizer brings its own allocator, and its own check for leaks.
#ifndef WEFT_SANITIZED

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): glibc's names.
extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);
void* __libc_realloc(void* block, std::size_t size);
void __libc_free(void* block);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace weft::test {
namespace {

using Mark = std::uintptr_t;

Mark mark_of(void* block) { return reinterpret_cast<Mark>(block) ^ static_cast<Mark>(0x9e37'79b9'7f4a'7c15); }

char* mark_in(void* block) { return static_cast<char*>(block) + malloc_usable_size(block) - sizeof(Mark); }

/// What mallinfo2 counts for it.
std::size_t footprint(void* block) { return malloc_usable_size(block) + sizeof(std::size_t); }

template <typename Allocate>
void* allocate_for(const void* caller, std::size_t size, Allocate allocate) {
  const bool marked = reinterpret_cast<std::uintptr_t>(caller) - code_start < code_size;
  if (!marked || size > PTRDIFF_MAX) return allocate(size);
  void* const block = allocate(size + sizeof(Mark));
  if (block == nullptr) return nullptr;
  const Mark mark = mark_of(block);
  std::memcpy(mark_in(block), &mark, sizeof mark);
  marked_bytes += footprint(block);
  return block;
}

void unmark(void* block) {
  if (block == nullptr || marked_bytes == 0) return;
  const Mark mark = mark_of(block);
  if (std::memcmp(mark_in(block), &mark, sizeof mark) != 0) return;
  std::memset(mark_in(block), 0, sizeof mark);
  marked_bytes -= footprint(block);
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void* malloc(std::size_t size) noexcept {
  return allocate_for(__builtin_return_address(0), size, __libc_malloc);
}

void* calloc(std::size_t count, std::size_t size) noexcept {
  std::size_t total = 0;
  if (__builtin_mul_overflow(count, size, &total)) total = SIZE_MAX;
  return allocate_for(__builtin_return_address(0), total,
                      [](std::size_t all) { return __libc_calloc(1, all); });
}

void* realloc(void* block, std::size_t size) noexcept {
  unmark(block);
  return allocate_for(__builtin_return_address(0), size,
                      [block](std::size_t all) { return __libc_realloc(block, all); });
}

int posix_memalign(void** block, std::size_t alignment, std::size_t size) noexcept {
  *block = allocate_for(__builtin_return_address(0), size,
                        [alignment](std::size_t all) { return __libc_memalign(alignment, all); });
  return *block != nullptr ? 0 : ENOMEM;
}

char* strdup(const char* text) noexcept {
  const std::size_t size = std::strlen(text) + 1;
  void* const block = allocate_for(__builtin_return_address(0), size, __libc_malloc);
  return block != nullptr ? static_cast<char*>(std::memcpy(block, text, size)) : nullptr;
}

void free(void* block) noexcept {
  unmark(block);
  __libc_free(block);
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace weft::test

#endif
