// What peers cost, and what opening does without memory.
#include <gtest/gtest.h>

#include <cstring>

#include "fake_verbs.hpp"
#include "heap.hpp"
#include "simulated_network.hpp"
#include "support/node.hpp"

namespace weft::sim {
namespace {

using namespace std::chrono_literals;
using test::Node;

constexpr std::size_t kPeers = 10'000;

TEST(Memory, AnAddressCostsAtMost128Bytes) {
  World world(1);
  const auto network = make_verbs_network(world);
  Node hub;
  Address address;
  std::memcpy(&address, hub.name().data(), sizeof address);
  const std::size_t before = heap.bytes;
  for (address.id = 1; address.id <= kPeers; ++address.id) {
    address.seal();
    hub.insert({reinterpret_cast<const std::uint8_t*>(&address), sizeof address});
  }
  const std::size_t each = (heap.bytes - before) / kPeers;
  std::printf("%zu bytes for each address\n", each);
  EXPECT_LE(each, 128U);
  EXPECT_GE(each, sizeof address);
}

/// Each peer trades a message with the hub and is then cut off and closed. Without keepalives the hub never
/// learns of that, so in the end the heap holds the hub's side of every connection and nothing else.
TEST(Memory, AnIdleConnectedPeerCostsAtMostOneKiB) {
  const char* const asked = std::getenv("WEFT_SIM_PEERS");
  const std::size_t peers = asked != nullptr ? std::stoul(asked) : 500;
  const test::ScopedSetting no_keepalives("PEER_TIMEOUT", "0");
  World world(1);
  const auto network = make_verbs_network(world);
  fake::filter_datagrams(nullptr);
  fake::set_delayed(false);
  Node hub;
  const auto domain = std::make_shared<test::Domain>();
  const std::size_t before = heap.bytes;
  fake::set_node(1);
  for (std::size_t count = 0; count < peers; ++count) {
    fake::cut_off(1, false);
    Node peer({}, domain);
    const auto pass = [&](Node& from, Node& to) {
      test::must(fi_trecv(to.ep(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, 0, 0, nullptr));
      test::must(fi_tinject(from.ep(), nullptr, 0, from.insert(to.name()), 0));
      for (int turns = 0; !to.poll(); ++turns) {
        if (turns == 100) test::fail("the message does not arrive");
        settle(world, *network, 1ms);
      }
    };
    pass(hub, peer);
    pass(peer, hub);
    fake::cut_off(1);
  }
  settle(world, *network);
  ASSERT_EQ(fake::counters().live_reliable_pairs, peers);
  const std::size_t each = (heap.bytes - before) / peers;
  std::printf("%zu bytes for each idle peer, its address included\n", each);
  EXPECT_LE(each, 1024U);
}

TEST(Memory, OpeningFailsCleanlyAtEveryAllocation) {
  World world(1);
  const auto network = make_verbs_network(world);
  const auto open = [] { static_cast<void>(Node({.wait = FI_WAIT_FD})); };
  open();
  std::size_t refusals = 0;
  for (bool failed = true; failed; ++refusals) {
    const std::size_t blocks = heap.blocks;
    heap.successes = refusals;
    heap.failures = 1;
    try {
      const Fallible fallible(true);
      open();
    } catch (const std::exception&) {
      EXPECT_EQ(heap.failures, 0U);
    }
    failed = std::exchange(heap.failures, 0) == 0;
    ASSERT_EQ(heap.blocks, blocks) << "after allocation " << refusals << " failed";
    ASSERT_EQ(network->complaint(true), "");
  }
  EXPECT_GT(refusals, 20U);
}

}  // namespace
}  // namespace weft::sim
