// weft-bench: the cases through libfabric, and on bare shared memory.
#include <unistd.h>

#include <string_view>

#include "driver/driver.hpp"
#include "driver/workers.hpp"
#include "fabric/floor.hpp"
#include "fabric/pipe_control.hpp"
#include "fabric/provider.hpp"

namespace weft::bench {
namespace {

constexpr const char* kFollowerRole = "--follower";

bool work(PipeControl control) {
  Session session(control);
  ProviderRunner provider(session);
  return session.serve([&](const Case& chosen) {
    if (session.order().provider == "floor") {
      run_floor(session, chosen);
    } else {
      provider.run(chosen);
    }
  });
}

bool lead(const std::string& launcher) {
  const Child follower(launcher, kFollowerRole, "", Child::Errors::kInherited);
  return work({true, follower.output(), follower.input()});
}

bool follow() {
  // Whatever a provider prints must stay out of the control channel.
  const int output = static_cast<int>(check_errno(dup(STDOUT_FILENO), "dup"));
  check_errno(dup2(STDERR_FILENO, STDOUT_FILENO), "dup2");
  return work({false, STDIN_FILENO, output});
}

}  // namespace
}  // namespace weft::bench

int main(int argc, char** argv) try {
  using namespace weft::bench;
  const std::string_view role = argc > 1 ? argv[1] : "";
  if (role == kWorkerRole) return lead(argc > 2 ? argv[2] : "") ? EXIT_SUCCESS : EXIT_FAILURE;
  if (role == kFollowerRole) return follow() ? EXIT_SUCCESS : EXIT_FAILURE;
  return drive(Interface::kLibfabric, argc, argv);
} catch (const std::exception& error) {
  weft::bench::Report{weft::bench::Report::Type::kFailed, error.what()}.send();
  return EXIT_FAILURE;
}
