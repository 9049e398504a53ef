// The whole provider on the double: what a libfabric call costs the device.
#include "fixture.hpp"
#include "support/addresses.hpp"
#include "support/node.hpp"

namespace weft::verbs::test {
namespace {

using weft::test::Node;
using weft::test::open_on;

class VerbsProvider : public VerbsLink {
 protected:
  /// The work requests of one write under a key that has been used before.
  static std::size_t requests_of_a_write(Node& origin, Node& target, std::uint64_t level) {
    Buffer memory(8);
    const weft::test::Region region = target.expose(memory);
    const Buffer data = pattern(memory.size(), 1);
    const fi_addr_t to = origin.peer(target);
    for (int turn = 0; turn < 2; ++turn) origin.done(origin.read(to, memory, region.start));
    const std::size_t before = fake::counters().work_requests;
    origin.done(origin.write(to, data, region.start, level));
    EXPECT_BYTES(memory, data);
    return fake::counters().work_requests - before;
  }

 private:
  ScopedSetting links_{"LINKS", "verbs"};
  ScopedSetting no_keepalives_{"PEER_TIMEOUT", "0"};
};

TEST_F(VerbsProvider, TheChosenGidIsLogged) {
  use({fake::roce_device("a", {{"fe80::1", IBV_GID_TYPE_ROCE_V2}, {"10.0.0.1", IBV_GID_TYPE_ROCE_V2}})});
  const weft::test::Warnings log(FI_LOG_INFO);
  const Node node = open_on("a");
  EXPECT_EQ(log.containing("verbs uses a port 1: RoCE v2 10.0.0.1, GID index 1,").size(), 1U);
}

TEST_F(VerbsProvider, DeliveryCompleteWriteIsFlushedUnlessItsTargetIsSoftRoce) {
  fake::DeviceSpec software = fake::roce_device("software", {{"10.0.0.2", IBV_GID_TYPE_ROCE_V2}});
  software.vendor_id = 0xffffff;
  use({fake::roce_device("adapter", {{"10.0.0.1", IBV_GID_TYPE_ROCE_V2}}), software});
  Node on_adapter = open_on("adapter");
  Node on_software = open_on("software");
  EXPECT_EQ(requests_of_a_write(on_software, on_adapter, FI_DELIVERY_COMPLETE), 2U);
  EXPECT_EQ(requests_of_a_write(on_software, on_adapter, FI_TRANSMIT_COMPLETE), 1U);
  EXPECT_EQ(requests_of_a_write(on_adapter, on_software, FI_DELIVERY_COMPLETE), 1U);
}

TEST_F(VerbsProvider, SmallInlineLimitIsFoundInAFewTriesAndWithoutAWarning) {
  const auto calls_to_open = [&](std::uint32_t limit) {
    use_device([&](fake::DeviceSpec& device) { device.max_inline = limit; });
    const Node node;
    return fake::counters().kernel_calls;
  };
  const weft::test::Warnings warnings;
  const std::size_t usual = calls_to_open(828);
  for (const std::uint32_t limit : {32U, 0U}) EXPECT_LE(calls_to_open(limit), usual + 4);
  EXPECT_EQ(warnings.containing("inline"), std::vector<std::string>{});
  EXPECT_EQ(warnings.containing("ibv_"), std::vector<std::string>{});
}

TEST_F(VerbsProvider, HundredThousandDistinctAddressesTakeNoDeviceCall) {
  Node node;
  const std::size_t calls = fake::counters().kernel_calls;
  const std::vector<Address> addresses = weft::test::addresses_like(node, 100'000);
  EXPECT_EQ(fi_av_insert(node.av(), addresses.data(), addresses.size(), nullptr, 0, nullptr), 100'000);
  EXPECT_TRUE(node.quiet());
  EXPECT_EQ(fake::counters().kernel_calls, calls);
  EXPECT_EQ(fake::counters().datagrams, 0U);
}

}  // namespace
}  // namespace weft::verbs::test
