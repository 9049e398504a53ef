// The ways in which a program can give an address other pages.
#pragma once

#include <functional>
#include <ostream>
#include <vector>

#include "support/bytes.hpp"

namespace weft::test {

/// Moves new data out of a buffer and into it, and judges what arrives.
using Transfer = std::function<void(Room)>;

/// Transfers a buffer, replaces some of its pages, and transfers the same addresses again.
struct Release {
  const char* name;
  void (*run)(const Transfer& transfer);

  friend std::ostream& operator<<(std::ostream& out, const Release& release) { return out << release.name; }
};

/// Private anonymous memory, released by system calls.
std::vector<Release> releases_by_system_call();
/// The same, released by glibc's malloc and threads. Sanitizers replace those.
std::vector<Release> releases_by_libc();
/// Memory that no monitor vouches for.
std::vector<Release> releases_of_unwatchable_memory();
std::vector<Release> all_releases();

/// The size of most of their buffers, which is large enough to be sent without copying.
inline constexpr std::size_t kReleasedSize = 256 * KiB;

/// Maps fresh pages at an address that must be free.
void map_vacant(Room room);
/// Attaches a new System V segment over `room`, which the kernel does without an event.
void attach_segment_over(Room room);

}  // namespace weft::test
