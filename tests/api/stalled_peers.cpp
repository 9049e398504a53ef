// Getting writes and atomics back from a peer that does nothing.
#include <cstring>

#include "api/suite.hpp"

namespace weft::test {
namespace {

/// Returns once the operation has completed, one way or another.
int error_after_cancel(Node& node, Op operation) {
  EXPECT_EQ(fi_cancel(&node.ep()->fid, operation), 0);
  return node.wait(operation).err;
}

using StalledTarget = Pair;

TEST_F(StalledTarget, CancelledWriteEndsAndItsBufferIsNotReadAgain) {
  constexpr std::uint8_t kWritten = 1;
  pass_message(a, b);
  Buffer memory(8 * MiB);
  const Region region = b.expose(memory);
  Buffer data(memory.size(), kWritten);
  b.paused = true;
  EXPECT_EQ(error_after_cancel(a, a.write(to_b, data, region.start)), FI_ECANCELED);
  std::fill(data.begin(), data.end(), kGuard);
  b.paused = false;
  drive_for(20ms);
  EXPECT_TRUE(a.quiet());
  EXPECT_EQ(std::memchr(memory.data(), kGuard, memory.size()), nullptr);
}

TEST_F(StalledTarget, CancelledFetchEndsAndItsResultIsNotWrittenLater) {
  pass_message(a, b);
  std::uint64_t word = 7;
  const Region region = b.expose(bytes_of(word));
  const std::uint64_t one = 1;
  std::uint64_t result = 0;
  const Op fetch = a.op();
  b.paused = true;
  POST(fi_fetch_atomic(a.ep(), &one, 1, nullptr, &result, nullptr, to_b, region.start.address,
                       region.start.key, FI_UINT64, FI_SUM, fetch));
  EXPECT_EQ(error_after_cancel(a, fetch), FI_ECANCELED);
  b.paused = false;
  drive_for(20ms);
  EXPECT_TRUE(a.quiet());
  EXPECT_EQ(result, 0U);
}

TEST(ProcessesCancelling, OperationsOnAStoppedOrKilledPeerEndOnceEach) {
  constexpr Remote kRemote{0, kPeerKey};
  for (const bool killed : {false, true}) {
    Child child = kServer.start();
    Node node;
    const fi_addr_t to = child.introduce(node);
    node.done(node.tsend(to, {}, 1, FI_DELIVERY_COMPLETE));
    killed ? child.kill() : child.stop();
    const Buffer data(kLarge);
    Buffer room(kLarge);
    const std::array operations{node.tsend(to, data, 1), node.read(to, room, kRemote),
                                node.write(to, data, kRemote)};
    for (const Op operation : operations) EXPECT_NE(error_after_cancel(node, operation), 0);
    EXPECT_TRUE(node.quiet());
  }
}

}  // namespace
}  // namespace weft::test
