// What the kernel says a thread of another process is doing.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace weft::shm {

enum class Activity : std::uint8_t {
  /// Stopped or dead, and so inside no system call.
  halted,
  /// Waiting in the kernel, as for a page of a file.
  in_io,
  /// Running or asleep, or there is no telling.
  other,
};

/// Needs proc_shows_our_pids().
Activity activity_of(pid_t process, pid_t thread) noexcept;
/// Whether /proc was mounted for our PID namespace.
bool proc_shows_our_pids() noexcept;
/// As gettid(), without a system call each time.
pid_t own_thread_id() noexcept;

}  // namespace weft::shm
