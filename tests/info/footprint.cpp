#include <fstream>

#include "info/asking.hpp"

namespace weft::test {
namespace {

std::string caught_signals() {
  std::ifstream status("/proc/self/status");
  std::string line;
  while (std::getline(status, line) && !line.starts_with("SigCgt:")) continue;
  return line;
}

// Runs alone in its process, so that this call is the one that loads the plug-in.
TEST(Footprint, LoadingAndAskingLeaveNothingBehind) {
  const std::size_t descriptors = open_descriptors();
  const std::size_t threads = running_threads();
  const std::string signals = caught_signals();
  ASSERT_NE(signals, "");

  const Outcome outcome = ask(without_hints(kApiVersion));
  EXPECT_EQ(outcome.result, provider_name() == "weft" ? 0 : -FI_ENODATA);
  EXPECT_EQ(open_descriptors(), descriptors);
  EXPECT_EQ(running_threads(), threads);
  EXPECT_EQ(caught_signals(), signals);
}

}  // namespace
}  // namespace weft::test
