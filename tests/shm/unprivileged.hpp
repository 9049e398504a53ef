// The limits under which ranks usually run. For child processes: they cannot be lifted again.
#pragma once

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "support/fabric.hpp"

namespace weft::shm::test {

/// For use before the plug-in's file goes out of reach.
inline void load_provider() { weft::test::get_info(weft::test::make_hints({}).get()); }

/// Root becomes the user "nobody". Anyone else is unprivileged already.
inline void drop_privileges() {
  constexpr uid_t kNobody = 65534;
  if (geteuid() != 0) return;
  if (setgid(kNobody) != 0 || setuid(kNobody) != 0) weft::test::fail("cannot give up root");
  // A change of user resets both.
  prctl(PR_SET_DUMPABLE, 1);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

inline void limit_descriptors(rlim_t count) {
  const rlimit limit{count, count};
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0) weft::test::fail("cannot limit descriptors");
}

}  // namespace weft::shm::test
