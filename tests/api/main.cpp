#include <gtest/gtest.h>

#include <cstdio>
#include <string_view>

#include "api/parts.hpp"

namespace {

constexpr const char* kUsage =
    R"(usage: weft-conformance [--peer-launcher COMMAND] [--gtest_filter=PATTERNS] [--gtest_...]

Checks the libfabric provider FI_PROVIDER (default: weft) over the link that FI_WEFT_LINKS names.

  --peer-launcher COMMAND  Start the peer of the *TwoHosts* cases through COMMAND, such as 'ssh node2'. This
                           program must have the same path there. FI_* variables are passed on, unless
                           COMMAND sets them.

Suites:    Processes* need several processes, Huge* move gibibytes, Threads* use several threads.
Variables: WEFT_TEST_PATIENCE  seconds that any wait may take (default: 30); more also lengthens
                               the peer timeout of the cases that wait for it
           WEFT_TEST_SCALE     multiplies the seeds and rounds of randomised cases (default: 1)
           WEFT_TEST_SEED      the first seed (default: 1)
)";

}  // namespace

int main(int argc, char** argv) {
  const std::string_view first = argc > 1 ? argv[1] : "";
  if (first == "--peer" && argc == 3) return weft::test::Part::play(argv[2]);
  if (first == "--help" || first == "-h") return std::fputs(kUsage, stdout) < 0 ? 1 : 0;

  testing::InitGoogleTest(&argc, argv);
  if (argc == 3 && std::string_view(argv[1]) == "--peer-launcher") {
    weft::test::peer_launcher = argv[2];
  } else if (argc != 1) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  return RUN_ALL_TESTS();
}
