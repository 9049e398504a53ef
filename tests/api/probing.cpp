// FI_PEEK, FI_CLAIM and FI_DISCARD.
#include "api/suite.hpp"

namespace weft::test {
namespace {

class Probing : public Pair {
 protected:
  Op peek(std::uint64_t tag, std::uint64_t flags = 0) {
    return b.trecv({}, tag, 0, FI_ADDR_UNSPEC, FI_PEEK | flags);
  }
};

TEST_F(Probing, MissIsAnErrorEntryAndLeavesNothingPosted) {
  for (const std::uint64_t flags : {0ULL, FI_CLAIM, FI_DISCARD}) expect_failure(b, peek(1, flags), FI_ENOMSG);
  a.done(a.tsend(to_b, {}, 1));
  b.await_unexpected(1);
  EXPECT_TRUE(b.quiet());
}

TEST_F(Probing, HitDescribesTheMessageAndLeavesIt) {
  for (const std::size_t size : {std::size_t{0}, kEager, kMedium, kLarge}) {
    const Buffer data = pattern(size, 1);
    const Op send = a.tsend(to_b, data, 0x1234, FI_REMOTE_CQ_DATA, kCqData);
    b.await_unexpected(0x1234);
    const Completion entry = b.done(b.trecv({}, 0x1200, 0xff, to_a, FI_PEEK));
    EXPECT_EQ(entry.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
    EXPECT_EQ(entry.len, size);
    EXPECT_EQ(entry.tag, 0x1234U);
    EXPECT_EQ(entry.data, kCqData);
    EXPECT_EQ(entry.source, to_a);
    expect_failure(b, b.trecv({}, 0x1234, 0, b.peer(b), FI_PEEK), FI_ENOMSG);
    Buffer room(size);
    b.done(b.trecv(room, 0x1234));
    a.done(send);
    EXPECT_BYTES(room, data);
  }
}

TEST_F(Probing, LoopThatReadsOneEntryPerPeekFindsALateMessage) {
  b.paused = true;
  // These misses stay ahead, so the queue is never empty.
  for (int miss = 0; miss < 10; ++miss) peek(1);
  int turn = 0;
  drive_until([&] {
    if (++turn == 50) a.tsend(to_b, {}, 1);
    peek(1);
    return b.poll().value().err == 0;
  });
  EXPECT_GT(turn, 50);
}

TEST_F(Probing, ClaimedMessageGoesToItsContextAlone) {
  for (const std::size_t size : kProtocolSizes) {
    const Buffer first = pattern(size, 1);
    const Buffer second = pattern(size, 2);
    const std::array sends{a.tsend(to_b, first, 1, FI_REMOTE_CQ_DATA, kCqData), a.tsend(to_b, second, 1)};
    await_arrivals(a, b);
    const std::array claims{peek(1, FI_CLAIM), peek(1, FI_CLAIM)};
    for (const Op claim : claims) EXPECT_EQ(b.done(claim).len, size);
    expect_failure(b, peek(1), FI_ENOMSG);
    const Op wildcard = b.trecv({}, 0, kAnyTag);

    // Open MPI passes a tag and an address that mean nothing.
    Buffer room(size);
    b.done(b.trecv(room, 99, 0, 12345, FI_CLAIM, claims[1]));
    EXPECT_BYTES(room, second);
    const Completion entry = b.done(b.trecv(room, 0, 0, FI_ADDR_UNSPEC, FI_CLAIM, claims[0]));
    EXPECT_BYTES(room, first);
    EXPECT_EQ(entry.tag, 1U);
    EXPECT_EQ(entry.data, kCqData);
    EXPECT_EQ(entry.source, to_a);
    for (const Op send : sends) a.done(send);
    expect_cancelled(b, wildcard);
  }
}

TEST_F(Probing, ClaimedMessageCanBeTruncated) {
  for (const std::size_t size : kProtocolSizes) {
    const Buffer data = pattern(size, 1);
    const Op send = a.tsend(to_b, data, 1);
    b.await_unexpected(1);
    const Op claim = b.done(peek(1, FI_CLAIM)).op_context;
    Buffer room(4);
    EXPECT_EQ(expect_failure(b, b.trecv(room, 1, 0, to_a, FI_CLAIM, claim), FI_ETRUNC).olen, size - 4);
    EXPECT_BYTES(room, View(data).first(4));
    a.done(send);
  }
}

TEST_F(Probing, DiscardDropsTheMessageAndCompletesItsSender) {
  for (const std::size_t size : kProtocolSizes) {
    for (const std::uint64_t level : {0ULL, FI_MATCH_COMPLETE}) {
      for (const bool claimed : {false, true}) {
        const Buffer data = pattern(size, 1);
        Buffer room(size, kGuard);
        const Op send = a.tsend(to_b, data, 1, level);
        b.await_unexpected(1);
        const Op claim = claimed ? b.done(peek(1, FI_CLAIM)).op_context : nullptr;
        b.done(b.trecv(room, 1, 0, to_a, FI_DISCARD | (claimed ? FI_CLAIM : FI_PEEK), claim));
        a.done(send);
        EXPECT_TRUE(holds_only(room, kGuard));
        expect_failure(b, peek(1), FI_ENOMSG);
        pass_message(a, b, kMedium);
      }
    }
  }
}

TEST_F(Probing, FetchWithoutAClaimIsRefused) {
  fi_msg_tagged message{.addr = FI_ADDR_UNSPEC, .context = b.op()};
  EXPECT_EQ(fi_trecvmsg(b.ep(), &message, FI_CLAIM), -FI_EINVAL);
  EXPECT_LT(fi_trecvmsg(b.ep(), &message, FI_DISCARD), 0);
  EXPECT_TRUE(b.quiet());
}

}  // namespace
}  // namespace weft::test
