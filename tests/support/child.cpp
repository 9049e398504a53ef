#include "support/child.hpp"

#include <gtest/gtest.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

// Clang 14's ASan does not hold its locks across fork, so a child hangs on any that another thread had.
#if __clang_major__ == 14
#if __has_feature(address_sanitizer)
namespace __lsan {
void LockThreadRegistry();
void UnlockThreadRegistry();
void LockAllocator();
void UnlockAllocator();
}  // namespace __lsan
namespace __sanitizer {
void StackDepotLockAll();
void StackDepotUnlockAll();
}  // namespace __sanitizer

namespace {

/// Being registered first, the handlers lock last: the plug-in's own may wait for a thread that allocates.
[[gnu::constructor]] void hold_sanitizer_locks_across_fork() {
  const auto lock = [] {
    __lsan::LockThreadRegistry();
    __lsan::LockAllocator();
    __sanitizer::StackDepotLockAll();
  };
  const auto unlock = [] {
    __sanitizer::StackDepotUnlockAll();
    __lsan::UnlockAllocator();
    __lsan::UnlockThreadRegistry();
  };
  pthread_atfork(lock, unlock, unlock);
}

}  // namespace
#endif
#endif

namespace weft::test {

void Line::put(View bytes) const {
  if (write(output_, bytes.data(), bytes.size()) != static_cast<ssize_t>(bytes.size())) {
    fail("the other process is gone");
  }
}

void Line::get(Room room, Where where) const {
  while (!room.empty()) {
    pollfd readable{input_, POLLIN, 0};
    drive_until([&] { return poll(&readable, 1, 0) == 1; }, where);
    const ssize_t count = read(input_, room.data(), room.size());
    if (count <= 0) fail("the other process is gone", where);
    room = room.subspan(static_cast<std::size_t>(count));
  }
}

fi_addr_t Line::introduce(Node& node, Where where) const {
  Buffer name = node.name();
  put(name);
  get(name, where);
  return node.insert(name);
}

void Line::sleep() const {
  char byte = 0;
  while (read(input_, &byte, 1) < 0 && errno == EINTR) {
  }
}

int status_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "in process %d: %s\n", getpid(), error.what());
    return 1;
  }
  return testing::Test::HasFailure() ? 1 : 0;
}

bool Child::start() {
  // Writing to a process that has died must fail the test, not end the program.
  std::signal(SIGPIPE, SIG_IGN);
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) fail("socketpair failed");
  std::fflush(nullptr);
  pid_ = fork();
  if (pid_ < 0) fail("fork failed");
  const bool in_child = pid_ == 0;
  input_ = output_ = ends[in_child ? 1 : 0];
  close(ends[in_child ? 0 : 1]);
  if (in_child) prctl(PR_SET_PDEATHSIG, SIGKILL);
  return in_child;
}

Child::Child(const std::function<void(const Line&)>& body) : Line(-1, -1) {
  if (!start()) return;
  forget_nodes();
  const int status = status_of([&] { body(*this); });
  std::fflush(nullptr);
  _exit(status);
}

Child::Child(const std::string& command) : Line(-1, -1) {
  const std::string script = "exec " + command;
  if (!start()) return;
  dup2(input_, STDIN_FILENO);
  dup2(output_, STDOUT_FILENO);
  execl("/bin/sh", "sh", "-c", script.c_str(), nullptr);
  _exit(127);
}

Child::~Child() {
  kill();
  close(input_);
}

void Child::kill() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
  pid_ = 0;
}

void Child::stop() const {
  if (pid_ == 0) fail("the process has ended");
  ::kill(pid_, SIGSTOP);
  siginfo_t state{};
  waitid(P_PID, static_cast<id_t>(pid_), &state, WSTOPPED | WEXITED | WNOWAIT);
}

void Child::resume() const {
  if (pid_ == 0) fail("the process has ended");
  ::kill(pid_, SIGCONT);
}

int Child::join(Where where) {
  if (pid_ == 0) fail("the process has ended", where);
  int status = 0;
  drive_until([&] { return waitpid(pid_, &status, WNOHANG) == pid_; }, where);
  pid_ = 0;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace weft::test
