// fi_cancel: whatever the moment, each operation completes exactly once.
#include "api/suite.hpp"

namespace weft::test {
namespace {

class Cancelling : public Pair {
 protected:
  /// Returns whether the operation was cancelled, as against finished.
  static bool cancel(Node& node, Op operation) {
    EXPECT_EQ(fi_cancel(&node.ep()->fid, operation), 0);
    const int error = node.wait(operation).err;
    EXPECT_TRUE(error == 0 || error == FI_ECANCELED) << fi_strerror(error);
    return error != 0;
  }
};

TEST_F(Cancelling, PostedReceiveGivesWayToTheNext) {
  const std::array tagged{b.trecv({}, 1), b.trecv({}, 1)};
  const std::array untagged{b.recv({}), b.recv({})};
  EXPECT_EQ(expect_cancelled(b, tagged[0]).flags, FI_TAGGED | FI_RECV);
  EXPECT_EQ(expect_cancelled(b, untagged[0]).flags, FI_MSG | FI_RECV);
  a.done(a.tsend(to_b, {}, 1));
  a.done(a.send(to_b, {}));
  b.done(tagged[1]);
  b.done(untagged[1]);
  EXPECT_TRUE(b.quiet());
}

TEST_F(Cancelling, FinishedOrUnknownOperationIsLeftAlone) {
  const Op receive = b.trecv({}, 1);
  a.done(a.tsend(to_b, {}, 1));
  await_arrivals(a, b);
  EXPECT_FALSE(cancel(b, receive));
  EXPECT_EQ(fi_cancel(&b.ep()->fid, receive), 0);
  EXPECT_EQ(fi_cancel(&b.ep()->fid, b.op()), 0);
  EXPECT_TRUE(b.quiet());
}

TEST_F(Cancelling, OneCallCancelsOneOfTwoWithTheSameContext) {
  const Op context = b.op();
  for (int copy = 0; copy < 2; ++copy) POST(fi_trecv(b.ep(), nullptr, 0, nullptr, to_a, 1, 0, context));
  expect_cancelled(b, context);
  EXPECT_TRUE(b.quiet());
  a.done(a.tsend(to_b, {}, 1));
  b.done(context);
}

TEST_F(Cancelling, RaceWithArrivalLosesNoMessage) {
  pass_message(a, b);
  for (const std::size_t size : kProtocolSizes) {
    for (int turns = 0; turns < 6; ++turns) {
      const Buffer data = pattern(size, turns);
      Buffer room(size, kGuard);
      const Op receive = b.trecv(room, 1);
      const Op send = a.tsend(to_b, data, 1);
      for (int turn = 0; turn < turns; ++turn) drive();
      if (cancel(b, receive)) {
        EXPECT_TRUE(holds_only(room, kGuard));
        b.done(b.trecv(room, 1));
      }
      a.done(send);
      EXPECT_BYTES(room, data);
    }
  }
  EXPECT_TRUE(b.quiet());
}

TEST_F(Cancelling, UnmatchedSendIsWithdrawnAndTrafficGoesOn) {
  const Buffer data = pattern(kLarge, 1);
  const Op send = a.tsend(to_b, data, 1);
  b.await_unexpected(1);
  expect_cancelled(a, send);
  await_arrivals(a, b);
  expect_failure(b, b.trecv({}, 1, 0, to_a, FI_PEEK), FI_ENOMSG);
  pass_message(a, b, kLarge);
}

TEST_F(Cancelling, SendToAStalledPeerEndsAndItsBufferIsNotReadAgain) {
  pass_message(a, b);
  Buffer data = pattern(kLarge, 1);
  Buffer room(kLarge);
  const Op receive = b.trecv(room, 1);
  b.paused = true;
  EXPECT_TRUE(cancel(a, a.tsend(to_b, data, 1)));
  std::fill(data.begin(), data.end(), kGuard);
  b.paused = false;
  drive_for(20ms);
  EXPECT_EQ(fi_cancel(&b.ep()->fid, receive), 0);
  EXPECT_NE(b.wait(receive).err, 0);
  EXPECT_FALSE(holds_only(View(room).last(64), kGuard));
  EXPECT_TRUE(a.quiet());
}

TEST_F(Cancelling, ReadFromAStalledPeerEndsAndItsBufferIsNotWrittenAgain) {
  pass_message(a, b);
  const Buffer memory = pattern(kLarge, 1);
  const Region region = b.expose(memory);
  Buffer room(kLarge);
  b.paused = true;
  cancel(a, a.read(to_b, room, region.start));
  std::fill(room.begin(), room.end(), kGuard);
  b.paused = false;
  drive_for(20ms);
  EXPECT_TRUE(a.quiet());
  EXPECT_TRUE(holds_only(room, kGuard));
}

}  // namespace
}  // namespace weft::test
