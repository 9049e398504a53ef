#include "peer_activity.hpp"

#include <fcntl.h>
#include <sys/syscall.h>  // the C library wraps these calls only from glibc 2.30
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>

#include "base/process.hpp"

namespace weft::shm {

bool is_halted(pid_t process, pid_t thread) noexcept {
  // Not by its absence from /proc, which can hide processes.
  if (syscall(SYS_tgkill, process, thread, 0) != 0 && errno == ESRCH) return true;
  std::array<char, 48> path{};
  std::snprintf(path.data(), path.size(), "/proc/%d/task/%d/stat", process, thread);
  const int file = open(path.data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  // "tid (name) state ...", where only the name, of at most 15 bytes, can hold a parenthesis.
  std::array<char, 64> line{};
  const ssize_t size = read(file, line.data(), line.size() - 1);
  close(file);
  const char* const name_end = size > 0 ? std::strrchr(line.data(), ')') : nullptr;
  return name_end != nullptr && std::string_view("TtZX").find(name_end[2]) != std::string_view::npos;
}

pid_t own_thread_id() noexcept {
  static constinit thread_local pid_t id = 0;
  static constinit thread_local std::uint32_t generation = 0;
  if (std::exchange(generation, fork_generation()) != fork_generation() || id == 0)
    id = static_cast<pid_t>(syscall(SYS_gettid));
  return id;
}

bool proc_shows_our_pids() noexcept {
  std::array<char, 16> pid{};
  return readlink("/proc/self", pid.data(), pid.size() - 1) > 0 && std::atoi(pid.data()) == getpid();
}

}  // namespace weft::shm
