// What the kernel says another process is doing.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace weft::shm {

/// Of a process, the last of these that holds for one of its threads.
enum class Activity : std::uint8_t {
  /// Stopped or dead, and so inside no system call.
  halted,
  /// Running or asleep, or there is no telling.
  other,
  /// Waiting in the kernel, as for a page of a file.
  in_io,
};

/// Needs proc_shows_our_pids().
Activity activity_of(pid_t process) noexcept;
/// Whether /proc was mounted for our PID namespace.
bool proc_shows_our_pids() noexcept;

}  // namespace weft::shm
