// What the kernel says a thread of another process is doing.
#pragma once

#include <sys/types.h>

namespace weft::shm {

/// Whether it is known to be stopped or dead, and so inside no system call. Needs proc_shows_our_pids().
bool is_halted(pid_t process, pid_t thread) noexcept;
/// Whether /proc was mounted for our PID namespace.
bool proc_shows_our_pids() noexcept;
/// As gettid(), without a system call each time.
pid_t own_thread_id() noexcept;

}  // namespace weft::shm
