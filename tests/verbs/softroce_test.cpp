// Through libfabric, between the two cabled devices of the Soft-RoCE guest: packets, and a cable that fails.
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>

#include "support/child.hpp"
#include "support/surroundings.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

std::size_t packets_sent() {
  // The kernel serves a counter's old value for 10 ms.
  drive_for(50ms);
  std::size_t total = 0;
  for (const std::string device : {"rxe0", "rxe1"}) {
    std::size_t count = 0;
    if (!(std::ifstream("/sys/class/infiniband/" + device + "/ports/1/hw_counters/sent_pkts") >> count)) {
      fail(device + " has no packet counter");
    }
    total += count;
  }
  return total;
}

/// No provider can do with fewer on a reliable connection.
TEST(SoftRocePackets, ReadOrWriteUnderAChosenKeyTakesOneRequestAndOneAnswer) {
  constexpr std::size_t kCount = 200;
  Node origin = open_on("rxe0");
  Node target = open_on("rxe1");
  Buffer memory(8);
  Buffer local(8);
  const Region region = target.expose(memory);
  const fi_addr_t to = origin.peer(target);
  for (int turn = 0; turn < 2; ++turn) origin.done(origin.read(to, local, region.start));
  target.paused = true;

  const auto expect_two_packets_each = [&](const char* name, const std::function<Op()>& start) {
    const std::size_t before = packets_sent();
    for (std::size_t turn = 0; turn < kCount; ++turn) {
      fill(local, turn);
      origin.done(start());
      ASSERT_BYTES(memory, local) << name;
    }
    const std::size_t packets = packets_sent() - before;
    std::printf("%s: %zu packets for %zu\n", name, packets, kCount);
    EXPECT_GE(packets, 2 * kCount) << name;
    // The rest is room for keepalives, and for a retransmission on a busy host.
    EXPECT_LE(packets, 2 * kCount + kCount / 10) << name;
  };
  const auto write_at = [&](std::uint64_t level) {
    return [&, level] { return origin.write(to, local, region.start, level); };
  };
  expect_two_packets_each("read", [&] { return origin.read(to, local, region.start); });
  expect_two_packets_each("write", write_at(0));
  expect_two_packets_each("transmit-complete write", write_at(FI_TRANSMIT_COMPLETE));
  expect_two_packets_each("delivery-complete write", write_at(FI_DELIVERY_COMPLETE));
}

/// The parameter is a pair of commands: one breaks the path, and one mends it.
class SoftRoceOutage : private ScopedSetting,
                       public testing::TestWithParam<std::pair<const char*, const char*>> {
 protected:
  SoftRoceOutage() : ScopedSetting("PEER_TIMEOUT", "6") {
    pass_message(a, b);
    pass_message(b, a);
    a.done(a.tsend(to_b, {}, kBefore, FI_DELIVERY_COMPLETE));
    // Until a keepalive has shown that those arrived, they would count as lost.
    drive_for(3500ms);
  }

  /// Returns when the path is back, after both sides have given the connection up.
  void outage(const std::function<void()>& meanwhile) {
    const std::size_t known = warnings_.containing("lost peer").size();
    run(GetParam().first);
    meanwhile();
    drive_until([&] { return warnings_.containing("lost peer").size() >= known + 2; });
    run(GetParam().second);
  }

  static constexpr std::uint64_t kBefore = 1;
  Warnings warnings_;
  Node a = open_on("rxe0");
  Node b = open_on("rxe1");
  fi_addr_t to_b = a.peer(b);

 private:
  static void run(const std::string& command) {
    if (std::getenv("WEFT_TEST_CABLE") == nullptr) fail("WEFT_TEST_CABLE must name the guest's interface");
    if (Child("env PATH=/usr/sbin:/usr/bin:/sbin:/bin " + command).join() != 0) fail(command + " failed");
  }
};

INSTANTIATE_TEST_SUITE_P(, SoftRoceOutage,
                         testing::Values(std::pair("tc qdisc add dev $WEFT_TEST_CABLE root netem loss 100%",
                                                   "tc qdisc del dev $WEFT_TEST_CABLE root"),
                                         std::pair("ip link set $WEFT_TEST_CABLE down",
                                                   "ip link set $WEFT_TEST_CABLE up")),
                         [](const auto& param) { return param.index == 0 ? "EveryPacketLost" : "PortDown"; });

TEST_P(SoftRoceOutage, ThatLostNothingEndsWithTheNextSend) {
  outage([] {});
  pass_message(a, b, 100 * KiB);
  pass_message(b, a);
  b.done(b.trecv({}, kBefore));
}

TEST_P(SoftRoceOutage, LetsNoMessageOvertakeOneThatMayBeLostUntilTheAddressIsInsertedAgain) {
  outage([&] { POST(fi_tinject(a.ep(), nullptr, 0, to_b, 2)); });
  const Completion later = a.wait(a.tsend(to_b, {}, 3, FI_DELIVERY_COMPLETE));
  b.done(b.trecv({}, kBefore));
  if (later.err == 0) {
    // Right only if the connection had ended before the inject, which then waited for the next one.
    for (const std::uint64_t tag : {2, 3}) EXPECT_EQ(b.done(b.trecv({}, 0, ~std::uint64_t{0})).tag, tag);
  } else {
    EXPECT_NE(later.detail, "");
  }

  must(fi_av_remove(a.av(), &to_b, 1, 0));
  a.done(a.tsend(a.insert(b.name()), {}, 4, FI_DELIVERY_COMPLETE));
  b.done(b.trecv({}, 4));
  EXPECT_EQ(b.wait(b.trecv({}, 3, 0, FI_ADDR_UNSPEC, FI_PEEK)).err, FI_ENOMSG);
}

}  // namespace
}  // namespace weft::test
