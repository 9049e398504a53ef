// What the kernel lets a rank do with memory.
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "doctor/checks.hpp"
#include "doctor/child.hpp"
#include "mr/cache_limits.hpp"
#include "mr/memory_watch.hpp"
#include "mr/monitor.hpp"
#include "mr/process_monitor.hpp"

namespace weft::doctor {
namespace {

/// Why the monitor does not start, or nothing if it does.
std::string refusal_of(ProcessMonitor::Starter start) {
  try {
    start();
    return {};
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

}  // namespace

void check_locked_memory(Findings& findings, bool has_adapter) {
  constexpr const char* kSubject = "locked memory";
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0) throw_errno("getrlimit");
  if (limit.rlim_cur == RLIM_INFINITY) {
    findings.push_back({Verdict::ok, kSubject, "unlimited"});
  } else {
    findings.push_back(
        {has_adapter ? Verdict::warning : Verdict::note, kSubject,
         text("limited to {} KiB, which bounds what an RDMA adapter can register for a rank that is not root",
              limit.rlim_cur / 1024),
         limit.rlim_max == RLIM_INFINITY ? "ulimit -l unlimited"
                                         : "add '* - memlock unlimited' to /etc/security/limits.conf, and "
                                           "LimitMEMLOCK=infinity to the batch system's service"});
  }
  try {
    CacheLimits::from_environment();
  } catch (const Error& error) {
    findings.push_back({Verdict::failure, kSubject, error.what(), "correct or unset the variable"});
  }
}

void check_monitor(Findings& findings, bool has_adapter) {
  constexpr const char* kSubject = "memory monitor";
  try {
    check_monitor_setting();
  } catch (const Error& error) {
    return findings.push_back({Verdict::failure, kSubject, error.what(), "correct or unset the variable"});
  }
  const std::string userfault = refusal_of(start_userfault_monitor);
  const std::optional<std::string> requested = settings::kMonitor.text();
  if (start_chosen_monitor() != nullptr) {
    const std::string name = requested.value_or(userfault.empty() ? "userfaultfd" : "ummunotify");
    return findings.push_back({Verdict::ok, kSubject, name + " works, so registrations are cached"});
  }
  const bool by_choice = requested && requested != "userfaultfd";
  findings.push_back(
      {has_adapter ? Verdict::warning : Verdict::note, kSubject,
       text("registrations are not cached, which slows large messages on an RDMA adapter: {}",
            by_choice ? text("no monitor starts with {}={}", settings::kMonitor.variable(), *requested)
                      : "userfaultfd: " + userfault),
       by_choice
           ? "unset " + settings::kMonitor.variable()
           : "use a recent kernel, and allow userfaultfd: in the container's seccomp profile, by access to "
             "/dev/userfaultfd, or with sysctl vm.unprivileged_userfaultfd=1"});
}

void check_cross_process_copy(Findings& findings) {
  // Between siblings, as ranks are: a parent may read its child under rules that forbid this.
  char byte = 0;
  const Child target([] { return pause(); });
  const int status = Child([&] {
                       const iovec piece{&byte, sizeof byte};
                       return process_vm_readv(target.id(), &piece, 1, &piece, 1, 0) < 0 ? errno : 0;
                     }).wait();
  const std::string outcome =
      status == 0 ? "allowed"
                  : text("refused ({})", WIFEXITED(status) ? std::strerror(WEXITSTATUS(status))
                                                           : strsignal(WTERMSIG(status)));
  findings.push_back(
      {Verdict::note, "cross-process copy",
       outcome + "; Weft works without it, and uses it for some long messages",
       status == 0 ? ""
                   : "to allow it, sysctl kernel.yama.ptrace_scope=0, or give the container CAP_SYS_PTRACE"});
}

}  // namespace weft::doctor
