// Which receive gets which message.
#include "api/suite.hpp"
#include "support/deep_queues.hpp"

namespace weft::test {
namespace {

using Matching = Pair;

TEST_F(Matching, EveryTagBitCounts) {
  std::vector<Op> receives;
  for (int bit = 0; bit < 64; ++bit) receives.push_back(b.trecv({}, std::uint64_t{1} << bit));
  for (int bit = 63; bit >= 0; --bit) {
    a.done(a.tsend(to_b, {}, std::uint64_t{1} << bit));
    EXPECT_EQ(b.next().op_context, receives[bit]);
  }
}

TEST_F(Matching, IgnoredBitsCountOnNeitherSideAndTheSentTagIsReported) {
  const Op receive = b.trecv({}, 0x1f0, 0x0ff);
  a.done(a.tsend(to_b, {}, 0x2f0));
  a.done(a.tsend(to_b, {}, 0x10f));
  EXPECT_EQ(b.done(receive).tag, 0x10fU);
  EXPECT_EQ(b.done(b.trecv({}, 0, kAnyTag)).tag, 0x2f0U);
}

TEST_F(Matching, OldestReceiveWinsWhateverItsShape) {
  const std::array receives{b.trecv({}, 0, kAnyTag, to_a), b.trecv({}, 5), b.trecv({}, 4, 1),
                            b.trecv({}, 5, 0, to_a), b.trecv({}, 0, kAnyTag)};
  for (const Op expected : receives) {
    a.done(a.tsend(to_b, {}, 5));
    EXPECT_EQ(b.next().op_context, expected);
  }
}

TEST_F(Matching, TaggedAndUntaggedNeverMeet) {
  const Op tagged = b.trecv({}, 0, 0xffff);
  a.done(a.send(to_b, {}));
  await_arrivals(a, b);
  EXPECT_TRUE(b.quiet());
  b.done(b.recv({}));
  expect_cancelled(b, tagged);

  const Op untagged = b.recv({});
  a.done(a.tsend(to_b, {}, 0));
  b.await_unexpected(0);
  expect_cancelled(b, untagged);
}

TEST_F(Matching, DirectedReceiveTakesOnlyItsSender) {
  Node c;
  const fi_addr_t to_c = b.peer(c);
  const Op tagged = b.trecv({}, 1, 0, to_c);
  const Op untagged = b.recv({}, to_c);
  a.done(a.tsend(to_b, {}, 1));
  a.done(a.send(to_b, {}));
  await_arrivals(a, b);
  EXPECT_TRUE(b.quiet());
  c.done(c.tsend(c.peer(b), {}, 1));
  c.done(c.send(c.peer(b), {}));
  EXPECT_EQ(b.done(tagged).source, to_c);
  EXPECT_EQ(b.done(untagged).source, to_c);
  EXPECT_EQ(b.done(b.trecv({}, 1)).source, to_a);
}

TEST_F(Matching, SourceIsIgnoredWithoutDirectedReceive) {
  Node c({.caps = FI_TAGGED});
  const Op receive = c.trecv({}, 1, 0, c.peer(b));
  a.done(a.tsend(a.peer(c), {}, 1));
  EXPECT_EQ(c.done(receive).tag, 1U);
}

TEST_F(Matching, SmallMessagesPassALargeOneThatWaits) {
  const Buffer small = pattern(8, 1);
  const Buffer large = pattern(kLarge, 2);
  const std::array sends{a.tsend(to_b, small, 1), a.tsend(to_b, large, 2), a.tsend(to_b, small, 3)};
  Buffer room(kLarge);
  EXPECT_EQ(b.done(b.trecv(room, 1)).len, 8U);
  EXPECT_EQ(b.done(b.trecv(room, 3)).len, 8U);
  a.done(sends[0]);
  a.done(sends[2]);
  EXPECT_TRUE(a.quiet());
  b.done(b.trecv(room, 2));
  a.done(sends[1]);
  EXPECT_BYTES(room, large);
}

TEST_F(Matching, MatchCompleteWaitsForTheReceive) {
  for (const std::size_t size : {std::size_t{0}, std::size_t{8}, kEager, kLarge}) {
    const Buffer data = pattern(size, 1);
    Buffer room(size);
    const Op send = a.tsend(to_b, data, 1, FI_MATCH_COMPLETE);
    b.await_unexpected(1);
    EXPECT_TRUE(a.quiet());
    b.done(b.trecv(room, 1));
    a.done(send);
    EXPECT_BYTES(room, data);
  }
}

TEST_F(Matching, BusySenderDoesNotStarveAnother) {
  Node c;
  pass_message(a, b);
  pass_message(c, b);
  b.paused = true;
  c.done(c.tsend(c.peer(b), {}, 2));
  // Each turn offers more from the busy sender than the receiver takes.
  drive_until([&] {
    for (int burst = 0; burst < 4; ++burst) fi_tinject(a.ep(), nullptr, 0, to_b, 1);
    return b.done(b.trecv({}, 0, kAnyTag)).tag == 2;
  });
  EXPECT_LT(b.statistic("deepest_unexpected"), 10'000U);
}

TEST_F(Matching, MessagesFromAStrangerMatchInOrderOnceItIsInserted) {
  Node c;
  const Buffer large = pattern(kLarge, 1);
  const std::array sends{c.tsend(c.peer(b), {}, 1), c.tsend(c.peer(b), large, 2), c.tsend(c.peer(b), {}, 3)};
  EXPECT_EQ(b.await_unexpected(3).source, FI_ADDR_NOTAVAIL);
  const fi_addr_t to_c = b.peer(c);
  Buffer room(kLarge);
  for (std::uint64_t tag = 1; tag <= 3; ++tag) {
    const Completion entry = b.done(b.trecv(room, 0, kAnyTag, to_c));
    EXPECT_EQ(entry.tag, tag);
    EXPECT_EQ(entry.source, to_c);
  }
  for (const Op send : sends) c.done(send);
  EXPECT_BYTES(room, large);
}

TEST_F(Matching, SourceErrorHandsOverAStrangersAddress) {
  Node server({.caps = FI_TAGGED | FI_SOURCE | FI_SOURCE_ERR});
  for (const std::size_t size : {kEager, kLarge}) {
    const Buffer data = pattern(size, 1);
    Buffer room(size);
    const Op send = a.tsend(a.peer(server), data, 7);
    const Completion entry = expect_failure(server, server.trecv(room, 7), FI_EADDRNOTAVAIL);
    a.done(send);
    EXPECT_EQ(entry.len, size);
    EXPECT_EQ(entry.tag, 7U);
    EXPECT_BYTES(room, data);
    EXPECT_BYTES(Buffer(entry.detail.begin(), entry.detail.end()), a.name());
  }
  const fi_addr_t client = server.peer(a);
  a.done(a.tsend(a.peer(server), {}, 8));
  EXPECT_EQ(server.done(server.trecv({}, 8)).source, client);
}

class DeepQueues : public Pair {
 protected:
  void match_in_every_shape(std::uint64_t depth) {
    for (const Shape shape : kShapes) {
      for (const bool unexpected : {false, true})
        DeepQueue({a, b, to_b, to_a}, depth, shape, unexpected).match_newest_first();
    }
    EXPECT_GE(b.statistic("deepest_posted"), depth);
    EXPECT_GE(b.statistic("deepest_unexpected"), depth);
  }
};
using HugeQueues = DeepQueues;

TEST_F(DeepQueues, MatchNewestFirstAndReportTheirDepth) { match_in_every_shape(500); }

TEST_F(HugeQueues, MatchNewestFirstAndReportTheirDepth) { match_in_every_shape(100'000); }

TEST_F(HugeQueues, ReceivesStopAtALimitAndCancellingMakesRoom) {
  const Op first = b.trecv({}, 1);
  const auto post = [&] { return fi_trecv(b.ep(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, 1, 0, nullptr); };
  std::size_t posted = 1;
  while (posted < 5'000'000 && post() == 0) ++posted;
  EXPECT_GT(posted, b.info().rx_attr->size);
  EXPECT_EQ(post(), -FI_EAGAIN);
  expect_cancelled(b, first);
  EXPECT_EQ(post(), 0);
}

}  // namespace
}  // namespace weft::test
