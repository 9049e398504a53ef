#pragma once

#include <cstddef>
#include <cstring>
#include <type_traits>

namespace weft {

/// Fills `to` from the start of `from`, a word at a time. An assignment would use wider loads, which stall on
/// words that were just stored one by one.
template <typename To, typename From>
[[gnu::always_inline]] inline void copy_words(To& to, const From& from) noexcept {
  static_assert(sizeof(To) % 8 == 0 && sizeof(To) <= sizeof(From) && std::is_trivially_copyable_v<From>);
#pragma GCC unroll 8
  for (std::size_t at = 0; at != sizeof(To); at += 8) {
    std::memcpy(reinterpret_cast<std::byte*>(&to) + at, reinterpret_cast<const std::byte*>(&from) + at, 8);
  }
}

/// Copies up to 64 bytes without a call.
[[gnu::always_inline]] inline void copy_short(std::byte* to, const std::byte* from,
                                              std::size_t size) noexcept {
  const auto copy_both_ends = [&](std::size_t width) __attribute__((always_inline)) {
    std::memcpy(to, from, width);
    std::memcpy(to + size - width, from + size - width, width);
  };
  if (size - 8 <= 8) [[likely]] {
    copy_both_ends(8);
  } else if (size > 16) {
    size > 32 ? copy_both_ends(32) : copy_both_ends(16);
  } else if (size >= 4) {
    copy_both_ends(4);
  } else if (size != 0) {
    copy_both_ends(1);
    to[size / 2] = from[size / 2];
  }
}

/// A message this large would push its own beginning out of the cache before anyone could read it.
inline constexpr std::size_t kBeyondCaches = std::size_t{16} << 20;
/// Writes past the caches, so that the target's lines need not be fetched first. The bytes are visible before
/// any later store.
void copy_uncached(std::byte* to, const std::byte* from, std::size_t size) noexcept;

/// From this size on we have loops of our own, because the C library's do not prefetch.
inline constexpr std::size_t kLongCopy = 129;
/// These are for at least kLongCopy bytes.
void copy_long(std::byte* to, const std::byte* from, std::size_t size) noexcept;
void copy_long_message(std::byte* to, const std::byte* from, std::size_t size) noexcept;

/// As copy_bytes(), for a source that is probably not in a cache near us.
void copy_from_afar(std::byte* to, const std::byte* from, std::size_t size) noexcept;

/// As memcpy, but quicker for the short and the shared, and a null pointer may go with size 0.
inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t size) noexcept {
  if (size <= 64) return copy_short(to, from, size);
  if (size >= kLongCopy) return copy_long(to, from, size);
  std::memcpy(to, from, size);
}

/// As copy_bytes(), for a whole message that has just arrived.
inline void copy_message(std::byte* to, const std::byte* from, std::size_t size) noexcept {
  size < kLongCopy ? copy_bytes(to, from, size) : copy_long_message(to, from, size);
}

/// Starts to take a line from other cores' caches, so that a store to it will not hold up later ones.
inline void prefetch_for_writing(const void* address) noexcept {
#ifdef __x86_64__
  // Every x86-64 executes or ignores it, but compilers emit it only with an -m option.
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace weft
