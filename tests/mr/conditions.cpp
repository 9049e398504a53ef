#include "mr/conditions.hpp"

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <fstream>

#include "support/child.hpp"

namespace weft::test {

void deny_call(long number, int error, unsigned index, std::uint32_t mask, std::uint32_t value) {
  const auto argument = static_cast<std::uint32_t>(offsetof(seccomp_data, args) + 8 * index);
  std::array<sock_filter, 7> rules{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, static_cast<std::uint32_t>(number), 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, argument),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | static_cast<std::uint32_t>(error)),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{rules.size(), rules.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    fail("cannot install a seccomp filter");
  }
}

void deny_procmap_query() { deny_call(SYS_ioctl, ENOTTY, 1, 0xffff, 'f' << 8 | 17); }

void become_ordinary_user(std::size_t locked_bytes) {
  constexpr uid_t kNobody = 65534;
  const rlimit limit{locked_bytes, locked_bytes};
  if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0 || (getuid() == 0 && setuid(kNobody) != 0)) {
    fail("cannot give up privileges");
  }
}

void in_fresh_process(const std::function<void()>& body) {
  const auto run = [&] {
    const int status = status_of(body);
    // GoogleTest prints no failure in this process, but shows what it wrote to standard error.
    const testing::TestResult& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
    _exit(status);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

ScopedVariable::ScopedVariable(const char* name, const std::string& value) : name_(name) {
  setenv(name, value.c_str(), 1);
}

ScopedVariable::~ScopedVariable() { unsetenv(name_); }

Background::Background(unsigned threads, const std::function<void()>& step) {
  std::atomic<unsigned> started{0};
  for (unsigned i = 0; i < threads; ++i) {
    threads_.emplace_back([step, &started](const std::stop_token& token) {
      step();
      ++started;
      while (!token.stop_requested()) step();
    });
  }
  while (started != threads) std::this_thread::yield();
}

std::size_t threads_named(const std::string& name) {
  std::size_t count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string found;
    std::ifstream(task.path() / "comm") >> found;
    count += found == name ? 1 : 0;
  }
  return count;
}

std::size_t mapping_count() {
  std::ifstream maps("/proc/self/maps");
  return static_cast<std::size_t>(std::count(std::istreambuf_iterator<char>(maps), {}, '\n'));
}

}  // namespace weft::test
