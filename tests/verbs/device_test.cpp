// Through libfabric, between processes, on a device: what only a link with native RMA can promise.
#include <gtest/gtest.h>

#include "support/child.hpp"
#include "support/node.hpp"

namespace weft::test {
namespace {

constexpr std::uint64_t kKey = 0x1234'5678'9abc'def0;
constexpr std::size_t kSize = 300 * KiB;
constexpr std::uint64_t kLastSeed = 99;

TEST(VerbsDevice, AfterAChosenKeysFirstUseReadsAndWritesNeedNothingOfTheTarget) {
  Child target([](const Line& parent) {
    Node node;
    const Pages memory(kSize);
    const Region region = node.expose(memory.room(), FI_REMOTE_READ | FI_REMOTE_WRITE, kKey);
    parent.introduce(node);
    parent.await();
    parent.signal();
    parent.sleep();
    EXPECT_TRUE(holds_pattern(memory.room(), kLastSeed));
  });
  Node node;
  const fi_addr_t to = target.introduce(node);
  const auto write_and_read = [&](std::size_t size, std::uint64_t seed) {
    const Buffer written = pattern(size, seed);
    Buffer read(size);
    const Remote remote{kSize - size, kKey};
    node.done(node.write(to, written, remote));
    node.done(node.read(to, read, remote));
    EXPECT_BYTES(read, written);
  };
  Buffer first(1);
  node.done(node.read(to, first, {0, kKey}));
  target.signal();
  target.await();

  // The target makes no more libfabric calls. Later it is stopped, and its control thread with it.
  for (const std::size_t size : {std::size_t{8}, 5 * KiB, kSize}) write_and_read(size, size);
  target.stop();
  for (const std::size_t size : {std::size_t{8}, 5 * KiB, kSize}) write_and_read(size, kLastSeed);
  target.resume();
  target.signal();
  EXPECT_EQ(target.join(), 0);
}

}  // namespace
}  // namespace weft::test
