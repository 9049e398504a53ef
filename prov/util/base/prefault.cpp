#include "base/prefault.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>

namespace weft {

void prefault_if_new(std::span<std::byte> buffer, std::span<const std::byte> bytes) noexcept {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack
  constexpr std::chrono::nanoseconds kLeastFault{250};
  // Not the first byte, whose page an allocator's header may share.
  const std::size_t probe = bytes.size() / 2;

  // Timing one store is far cheaper than asking the kernel, so that only confirms.
  const auto start = std::chrono::steady_clock::now();
  static_cast<volatile std::byte&>(buffer[probe]) = bytes[probe];
  if (std::chrono::steady_clock::now() - start < kLeastFault) return;

  const auto page = static_cast<std::size_t>(getpagesize());
  const std::size_t next = probe + page - reinterpret_cast<std::uintptr_t>(&buffer[probe]) % page;
  unsigned char state = 0;
  if (next >= buffer.size() || mincore(&buffer[next], 1, &state) != 0 || (state & 1) != 0) return;
  const std::size_t first = next % page;
  madvise(&buffer[first], buffer.size() - first, kPopulateWrite);
}

}  // namespace weft
