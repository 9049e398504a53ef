#include "base/copy.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <cstdint>

#include "base/copy_contest.hpp"

namespace weft {
namespace {

constexpr std::size_t kLine = 64;

#ifdef __x86_64__
/// Copies kStreams parts of the range side by side, and prefetches each kAhead bytes on. With narrower
/// registers, fewer lines would be in flight.
template <std::size_t kStreams, std::size_t kAhead>
[[gnu::target("avx2")]] void copy_lines(std::byte* to, const std::byte* from, std::size_t size) noexcept {
  using Half [[gnu::vector_size(kLine / 2), gnu::aligned(1), gnu::may_alias]] = char;
  const auto copy_line = [&](std::size_t at) __attribute__((always_inline, target("avx2"))) {
    for (std::size_t half = 0; half != 2; ++half)
      reinterpret_cast<Half*>(to + at)[half] = reinterpret_cast<const Half*>(from + at)[half];
  };
  const std::size_t first = -reinterpret_cast<std::uintptr_t>(to) % kLine;
  if (first != 0) copy_line(0);
  const std::size_t part = (size - first) / (kStreams * kLine) * kLine;
  for (std::size_t at = first; at != first + part; at += kLine) {
    for (std::size_t stream = 0; stream != kStreams; ++stream) {
      const std::size_t line = stream * part + at;
      if (kAhead != 0 && at + kAhead < part) {
        __builtin_prefetch(from + line + kAhead);
        prefetch_for_writing(to + line + kAhead);
      }
      copy_line(line);
    }
  }
  for (std::size_t at = first + kStreams * part; at < size; at += kLine)
    copy_line(std::min(at, size - kLine));
}

/// For whole lines at `to`, because part of one must be merged with memory.
[[gnu::target("avx2")]] void stream_lines(std::byte* to, const std::byte* from, std::size_t size) noexcept {
  for (std::size_t at = 0; at != size; at += kLine) {
    const auto* const halves = reinterpret_cast<const __m256i*>(from + at);
    const __m256i first = _mm256_loadu_si256(halves);
    const __m256i second = _mm256_loadu_si256(halves + 1);
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + at), first);
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + at) + 1, second);
  }
  _mm_sfence();  // a release store does not order these
}
#endif

template <std::size_t kStreams, std::size_t kAhead>
void copy_in_streams(std::byte* to, const std::byte* from, std::size_t size) noexcept {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return copy_lines<kStreams, kAhead>(to, from, size);
#endif
  std::memcpy(to, from, size);
}

void copy_by_library(std::byte* to, const std::byte* from, std::size_t size) noexcept {
  std::memcpy(to, from, size);
}

/// Each has a contest of its own, since its lines come from a different place.
enum class Use : std::uint8_t { any, message, afar };

/// On some processors the library's string instruction is a third faster than our loops. On others it takes
/// up to three times as long when the lines are in another core's cache.
template <Use, CopyContest::Copy& kLoop>
void copy_the_faster_way(std::byte* to, const std::byte* from, std::size_t size) noexcept {
  constexpr std::size_t kLeastTimed = 2048;
  if (size < kLeastTimed) return kLoop(to, from, size);
  // A copy that is timed alone shows all of the instruction's start-up, which otherwise overlaps with other
  // work.
  static constexpr CopyContest::Ways kWays{kLoop, copy_by_library, 0.8F};
  static constinit thread_local CopyContest contest;
  contest.copy(kWays, to, from, size);
}

}  // namespace

void copy_long(std::byte* to, const std::byte* from, std::size_t size) noexcept {
  copy_the_faster_way<Use::any, copy_in_streams<1, 512>>(to, from, size);
}

void copy_long_message(std::byte* to, const std::byte* from, std::size_t size) noexcept {
  constexpr std::size_t kOneStream = std::size_t{16} << 10;
  if (size > kOneStream) return copy_from_afar(to, from, size);
  copy_the_faster_way<Use::message, copy_in_streams<1, 512>>(to, from, size);
}

void copy_from_afar(std::byte* to, const std::byte* from, std::size_t size) noexcept {
  if (size < kLongCopy) return copy_bytes(to, from, size);
  // The processor's own prefetcher does best here, given several streams. Two or four would alias.
  copy_the_faster_way<Use::afar, copy_in_streams<3, 0>>(to, from, size);
}

void copy_uncached(std::byte* to, const std::byte* from, std::size_t size) noexcept {
  std::size_t done = 0;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    const std::size_t first = std::min(size, -reinterpret_cast<std::uintptr_t>(to) % kLine);
    copy_short(to, from, first);
    done = size - (size - first) % kLine;
    stream_lines(to + first, from + first, done - first);
  }
#endif
  copy_bytes(to + done, from + done, size - done);
}

}  // namespace weft
