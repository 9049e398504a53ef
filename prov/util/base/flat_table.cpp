#include "base/flat_table.hpp"

#include <sys/mman.h>

#include <cstdint>

namespace weft {

void prefer_huge_pages(void* memory, std::size_t size) noexcept {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(memory) % kHugePage;
  if (size < skipped + kHugePage) return;
  madvise(static_cast<std::byte*>(memory) + skipped, (size - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace weft
