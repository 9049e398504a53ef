#include "peer_activity.hpp"

#include <fcntl.h>
#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace weft::shm {
namespace {

Activity activity_of_thread(const char* stat_file) noexcept {
  // "pid (name) state ...", where only the name, of at most 15 bytes, can hold a parenthesis.
  std::array<char, 64> line{};
  const int file = open(stat_file, O_RDONLY | O_CLOEXEC);
  const bool gone =
      (file < 0 || read(file, line.data(), line.size() - 1) < 0) && (errno == ENOENT || errno == ESRCH);
  if (file >= 0) close(file);
  if (gone) return Activity::halted;
  const char* const name_end = std::strrchr(line.data(), ')');
  if (name_end == nullptr) return Activity::other;
  const char state = name_end[2];
  return state == 'D'                            ? Activity::in_io
         : std::strchr("TtZX", state) != nullptr ? Activity::halted
                                                 : Activity::other;
}

}  // namespace

Activity activity_of(pid_t process) noexcept {
  // Not by its absence from /proc, which can hide processes.
  if (kill(process, 0) != 0 && errno == ESRCH) return Activity::halted;
  std::array<char, 48> pattern{};
  std::snprintf(pattern.data(), pattern.size(), "/proc/%d/task/*/stat", process);
  glob_t threads{};
  Activity activity =
      glob(pattern.data(), GLOB_ERR, nullptr, &threads) == 0 ? Activity::halted : Activity::other;
  for (std::size_t index = 0; index < threads.gl_pathc; ++index)
    activity = std::max(activity, activity_of_thread(threads.gl_pathv[index]));
  globfree(&threads);
  return activity;
}

bool proc_shows_our_pids() noexcept {
  std::array<char, 16> pid{};
  return readlink("/proc/self", pid.data(), pid.size() - 1) > 0 && std::atoi(pid.data()) == getpid();
}

}  // namespace weft::shm
