#include "base/copy.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <cstdint>

namespace weft {

void copy_uncached(std::byte* to, const std::byte* from, std::size_t size) noexcept {
  std::size_t done = 0;
#ifdef __SSE2__
  // Only whole lines, because part of one must be merged with memory.
  constexpr std::size_t kLine = 64;
  done = std::min(size, -reinterpret_cast<std::uintptr_t>(to) % kLine);
  copy_short(to, from, done);
  for (; done + kLine <= size; done += kLine) {
    for (std::size_t part = 0; part < kLine / sizeof(__m128i); ++part) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + done) + part,
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done) + part));
    }
  }
  _mm_sfence();  // a release store does not order these
#endif
  copy_bytes(to + done, from + done, size - done);
}

}  // namespace weft
