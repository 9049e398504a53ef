#include "worker/child.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "worker/protocol.hpp"

namespace weft::bench {

Child::Child(const std::string& launcher, const std::string& role, const std::string& argument,
             Errors errors) {
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  const std::string command = "exec " + launcher + R"( "$0" )" + role + R"( ${1:+"$1"})";
  int to_child[2];
  int from_child[2];
  check_errno(pipe2(to_child, O_CLOEXEC), "pipe");
  check_errno(pipe2(from_child, O_CLOEXEC), "pipe");
  pid_ = static_cast<pid_t>(check_errno(fork(), "fork"));
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(to_child[0], STDIN_FILENO);
    dup2(from_child[1], STDOUT_FILENO);
    if (errors == Errors::kWithOutput) dup2(from_child[1], STDERR_FILENO);
    execl("/bin/sh", "sh", "-c", command.c_str(), program.c_str(), argument.c_str(), nullptr);
    _exit(127);
  }
  close(to_child[0]);
  close(from_child[1]);
  input_ = to_child[1];
  output_ = from_child[0];
}

Child::~Child() {
  close(input_);
  if (!ends_within(5000)) kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
  close(output_);
}

void Child::terminate() const {
  if (!ends_within(200)) kill(pid_, SIGTERM);
}

// Leaves the child unreaped, so that its id cannot pass to a stranger before a kill.
bool Child::ends_within(int milliseconds) const {
  for (; milliseconds > 0; --milliseconds, usleep(1000)) {
    siginfo_t ended{};
    if (waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid != 0) return true;
  }
  return false;
}

}  // namespace weft::bench
