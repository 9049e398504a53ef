// Namespaces of a test's own, which need no privilege.
#pragma once

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include <cstring>
#include <fstream>

#include "support/child.hpp"
#include "unprivileged.hpp"

namespace weft::shm::test {

inline std::string contents_of(const std::string& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

inline void write_kernel_file(const std::string& path, const std::string& text) {
  if (!(std::ofstream(path) << text << std::flush)) weft::test::fail(path + ": " + std::strerror(errno));
}

/// For a child process with one thread. Anyone but root goes through a user namespace, and stays who they
/// are.
inline void enter_namespaces(int kinds) {
  const bool root = geteuid() == 0;
  const std::string user = std::to_string(geteuid());
  const std::string group = std::to_string(getegid());
  if (unshare(kinds | (root ? 0 : CLONE_NEWUSER)) != 0)
    weft::test::fail(std::string("unshare: ") + std::strerror(errno));
  if ((kinds & CLONE_NEWNS) != 0 && mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) {
    weft::test::fail("the mounts cannot be made private");
  }
  if (root) return;
  write_kernel_file("/proc/self/uid_map", user + ' ' + user + " 1");
  write_kernel_file("/proc/self/setgroups", "deny");
  write_kernel_file("/proc/self/gid_map", group + ' ' + group + " 1");
}

/// Sets no time limit of its own, so that a wait inside the child runs out first and says where.
inline int status_after_end(weft::test::Child& child) {
  child.sleep();
  return child.join();
}

/// Runs `body` as process 1, with mounts and a /proc of its own, and in new namespaces of these `kinds` too.
/// For a child process, which can fork no more afterwards.
inline void in_container(int kinds, const std::function<void()>& body) {
  enter_namespaces(CLONE_NEWPID | CLONE_NEWNS | kinds);
  weft::test::Child first([&](const weft::test::Line&) {
    ASSERT_EQ(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr), 0)
        << std::strerror(errno);
    body();
  });
  EXPECT_EQ(status_after_end(first), 0);
}

inline void run_in_child(const std::function<void()>& body) {
  weft::test::Child job([&](const weft::test::Line&) { body(); });
  EXPECT_EQ(status_after_end(job), 0);
}

inline void run_unprivileged(const std::function<void()>& body) {
  run_in_child([&] {
    load_provider();
    drop_privileges();
    body();
  });
}

/// Only in a container. The child fails unless it has this process id.
inline std::unique_ptr<weft::test::Child> child_with_id(
    pid_t id, const std::function<void(const weft::test::Line&)>& body) {
  write_kernel_file("/proc/sys/kernel/ns_last_pid", std::to_string(id - 1));
  return std::make_unique<weft::test::Child>([&](const weft::test::Line& line) {
    ASSERT_EQ(getpid(), id);
    body(line);
  });
}

}  // namespace weft::shm::test
