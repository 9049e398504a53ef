// First contact, and peers that close their endpoints.
#include "api/heap.hpp"
#include "api/suite.hpp"

namespace weft::test {
namespace {

TEST(Connection, SimultaneousFirstMessagesArriveOnceAndInOrder) {
  for_seeds(8, [](std::uint64_t seed) {
    constexpr std::uint64_t kCount = 12;
    Dice dice(seed);
    std::array<Node, 2> nodes;
    const Buffer data = pattern(kMedium, seed);
    std::array<std::uint64_t, 2> sent{};
    while (sent[0] < kCount || sent[1] < kCount) {
      const std::size_t side = dice.below(2);
      Node& node = nodes[side];
      const fi_addr_t to = node.peer(nodes[1 - side]);
      if (sent[side] == kCount || dice.one_in(4)) {
        fi_cq_read(node.cq(), nullptr, 0);
        std::this_thread::sleep_for(std::chrono::microseconds(dice.below(200)));
      } else if (const std::uint64_t tag = sent[side]++; tag % 3 == 2) {
        node.tsend(to, data, tag);
      } else {
        POST(fi_tinject(node.ep(), data.data(), 8, to, tag));
      }
    }
    for (Node& node : nodes) {
      for (std::uint64_t tag = 0; tag < kCount; ++tag) {
        Buffer room(kMedium);
        const Completion entry = node.done(node.trecv(room, 0, kAnyTag));
        ASSERT_EQ(entry.tag, tag);
        ASSERT_BYTES(View(room).first(entry.len), View(data).first(tag % 3 == 2 ? kMedium : 8));
      }
      expect_failure(node, node.trecv({}, 0, kAnyTag, FI_ADDR_UNSPEC, FI_PEEK), FI_ENOMSG);
    }
  });
}

TEST(Connection, EveryoneStartsWithEveryoneAtOnce) {
  std::array<Node, 8> nodes;
  for (Node& from : nodes) {
    for (const Node& to : nodes) must(fi_tinject(from.ep(), nullptr, 0, from.peer(to), from.peer(to)));
  }
  for (Node& to : nodes) {
    for (const Node& from : nodes)
      EXPECT_EQ(to.done(to.trecv({}, 0, kAnyTag, to.peer(from))).tag, to.peer(to));
  }
}

using FirstContact = Pair;

TEST_F(FirstContact, InjectIsAcceptedAndArrivesWithNoFurtherCall) {
  ASSERT_EQ(fi_tinject(a.ep(), "x", 1, to_b, 1), 0);
  a.paused = true;
  Buffer room(1);
  b.done(b.trecv(room, 1));
  EXPECT_EQ(room[0], 'x');
}

TEST_F(FirstContact, SendsOfEverySizeAreAcceptedWhileThePeerComputes) {
  b.paused = true;
  const Buffer data = pattern(kLarge, 1);
  for (const std::size_t size : kProtocolSizes)
    ASSERT_EQ(fi_tsend(a.ep(), data.data(), size, nullptr, to_b, 1, nullptr), 0);
  drive_for(5ms);
  b.paused = false;
  Buffer room(kLarge);
  for (const std::size_t size : kProtocolSizes) {
    EXPECT_EQ(b.done(b.trecv(room, 1)).len, size);
    EXPECT_EQ(a.next().err, 0);
  }
}

/// On a network link, a set-up that nobody answers takes the whole timeout.
class ClosedPeer : private ShortTimeout, public Pair {};

TEST_F(ClosedPeer, WhatItSentBeforeClosingIsDelivered) {
  pass_message(a, b);
  b.paused = true;
  const Buffer data = pattern(kEager, 1);
  a.done(a.tsend(to_b, data, 1));
  POST(fi_tinject(a.ep(), data.data(), 8, to_b, 2));
  a.close();
  b.paused = false;
  drive_for(20ms);
  Buffer room(kEager);
  EXPECT_EQ(b.done(b.trecv(room, 2, 0, to_a)).len, 8U);
  b.done(b.trecv(room, 1, 0, to_a));
  EXPECT_BYTES(room, data);
}

TEST_F(ClosedPeer, ALargeSendThatItLeftUnfinishedTakesNoLaterMessageWithIt) {
  pass_message(a, b);
  Buffer room(kLarge);
  b.trecv(room, 1);
  b.paused = true;
  const Buffer data = pattern(kLarge, 1);
  a.tsend(to_b, data, 1);
  constexpr int kLater = 40;  // more than a link reports in one poll
  for (int i = 0; i < kLater; ++i) a.done(a.tsend(to_b, {}, 2));
  a.close();
  b.paused = false;
  for (int i = 0; i < kLater; ++i) b.done(b.trecv({}, 2));
}

TEST_F(ClosedPeer, FirstInjectSurvivesAnImmediateClose) {
  must(fi_tinject(a.ep(), nullptr, 0, to_b, 1));
  a.close();
  EXPECT_EQ(b.done(b.trecv({}, 1)).source, to_a);
}

TEST_F(ClosedPeer, OperationsFailWithACauseWhileDirectedReceivesStay) {
  pass_message(a, b);
  const Op receive = a.trecv({}, 1, 0, to_b);
  const Buffer data = pattern(kLarge, 1);
  const Op unmatched = a.tsend(to_b, data, 2);
  b.await_unexpected(2);
  b.close();
  EXPECT_NE(a.wait(unmatched).err, 0);
  const Completion later = a.wait(a.tsend(to_b, {}, 3, FI_DELIVERY_COMPLETE));
  EXPECT_NE(later.err, 0);
  EXPECT_NE(later.detail, "");
  EXPECT_TRUE(a.quiet());
  expect_cancelled(a, receive);
}

TEST_F(ClosedPeer, ReceiveOfAnAnnouncedMessageFailsOrStaysButNeverSucceeds) {
  Buffer data = pattern(kLarge, 1);
  a.tsend(to_b, data, 1);
  b.await_unexpected(1);
  a.close();
  std::fill(data.begin(), data.end(), kGuard);
  Buffer room(kLarge);
  const Op receive = b.trecv(room, 1);
  must(fi_cancel(&b.ep()->fid, receive));
  EXPECT_NE(b.wait(receive).err, 0);
}

TEST_F(ClosedPeer, ItsAddressNeverReachesItsSuccessor) {
  b.close();
  Node successor;
  const Op stray = successor.recv({});
  const Completion refused = a.wait(a.send(to_b, {}, FI_DELIVERY_COMPLETE));
  EXPECT_NE(refused.err, 0);
  EXPECT_NE(refused.detail, "");
  pass_message(a, successor);
  expect_cancelled(successor, stray);
}

/// Answers one call from a stranger and forgets it again. Takes no context from the Node, whose store grows.
void serve_one_call(Node& server) {
  POST(fi_trecv(server.ep(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, 1, 0, nullptr));
  const Completion call = server.next();
  ASSERT_EQ(call.err, FI_EADDRNOTAVAIL);
  fi_addr_t client = server.insert(Buffer(call.detail.begin(), call.detail.end()));
  EXPECT_EQ(client, 0U);
  POST(fi_tinject(server.ep(), nullptr, 0, client, 2));
  must(fi_av_remove(server.av(), &client, 1, 0));
}

/// Spare buffers that the server has not yet freed after `rest` hide as much of a leak.
void expect_clients_to_leave_nothing(std::size_t clients, const std::function<void(Node&)>& visit,
                                     std::chrono::milliseconds rest = 20ms) {
  const HeapMeter meter;
  Node server({.caps = FI_TAGGED | FI_SOURCE | FI_SOURCE_ERR});
  for (int warm_up = 0; warm_up < 4; ++warm_up) visit(server);
  drive_for(rest);
  const std::size_t descriptors = open_descriptors();
  const std::size_t heap = meter.bytes();
  for (std::size_t client = 0; client < clients; ++client) visit(server);
  drive_until([&] { return open_descriptors() <= descriptors; });
  drive_until([&] { return meter.bytes() <= heap + 64 * KiB; });
}

void call_and_close(Node& server) {
  Node client;
  client.done(client.tsend(client.peer(server), {}, 1));
  serve_one_call(server);
  client.done(client.trecv({}, 2));
}

TEST(Clients, ThatCallAndCloseLeaveNothingBehind) { expect_clients_to_leave_nothing(10, call_and_close); }

TEST(HugeClients, ThatCallAndCloseLeaveNothingBehind) {
  expect_clients_to_leave_nothing(scaled(1000), call_and_close, 3s);
}

const Part kClient("client", [](const Line& parent) {
  Node client;
  Buffer server(client.name().size());
  for (std::uint8_t& byte : server) byte = parent.hear<std::uint8_t>();
  client.done(client.tsend(client.insert(server), {}, 1));
  client.done(client.trecv({}, 2));
  parent.signal();
  parent.sleep();
});

TEST(ProcessesClients, ThatCallAndAreKilledLeaveNothingBehind) {
  const ShortTimeout timeout;
  expect_clients_to_leave_nothing(scaled(10), [](Node& server) {
    const Child child = kClient.start();
    for (const std::uint8_t byte : server.name()) child.say(byte);
    serve_one_call(server);
    child.await();
  });
}

}  // namespace
}  // namespace weft::test
