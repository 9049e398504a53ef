#include "doctor/child.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "fi/diagnostics.hpp"

namespace weft::doctor {

Child::Child(const std::function<int()>& body) {
  // A launcher may have left it ignored, and then no status could be collected.
  std::signal(SIGCHLD, SIG_DFL);
  id_ = fork();
  if (id_ < 0) throw_errno("fork");
  if (id_ != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  _exit(body());
}

Child::~Child() {
  if (id_ == 0) return;
  kill(id_, SIGKILL);
  wait();
}

int Child::wait() noexcept {
  int status = -1;
  waitpid(std::exchange(id_, 0), &status, 0);
  return status;
}

}  // namespace weft::doctor
