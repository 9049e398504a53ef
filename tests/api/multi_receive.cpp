// FI_MULTI_RECV. The release may come on the last slice's entry or on one of its own.
#include "api/suite.hpp"

namespace weft::test {
namespace {

void set_minimum(const Node& node, std::size_t bytes) {
  must(fi_setopt(&node.ep()->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &bytes, sizeof bytes));
}

View slice_of(const Completion& entry) { return {static_cast<const std::uint8_t*>(entry.buf), entry.len}; }

/// The entries of messages in a buffer, up to its release.
std::vector<Completion> slices_until_release(Node& node, Op buffer) {
  std::vector<Completion> slices;
  for (;;) {
    const Completion entry = node.wait(buffer);
    if ((entry.flags & FI_RECV) != 0) {
      slices.push_back(entry);
    } else {
      EXPECT_EQ(entry.flags, FI_MULTI_RECV);
    }
    if ((entry.flags & FI_MULTI_RECV) != 0) return slices;
  }
}

class MultiReceive : public Pair {
 protected:
  MultiReceive() { set_minimum(b, 64); }

  Op post(Room room) { return b.recv(room, FI_ADDR_UNSPEC, FI_MULTI_RECV); }
  /// Returns once the message has reached the receiver.
  void deliver(std::size_t size, std::uint64_t seed) {
    a.send(to_b, sent_.emplace_back(pattern(size, seed)), FI_REMOTE_CQ_DATA, seed);
    await_arrivals(a, b);
  }
  void expect_still_posted(Op buffer) {
    EXPECT_EQ(b.done(buffer).flags & FI_MULTI_RECV, 0U);
    EXPECT_TRUE(b.quiet());
  }

 private:
  std::vector<Buffer> sent_;
};

TEST_F(MultiReceive, BuffersFillInTurnWhetherMessagesWaitOrNot) {
  for (const std::size_t size : {std::size_t{64}, std::size_t{1024}, 24 * KiB, 128 * KiB}) {
    for (const std::uint64_t waiting : {0, 2, 6}) {
      SCOPED_TRACE(testing::Message() << size << " bytes, waiting: " << waiting);
      std::array rooms{Buffer(3 * size), Buffer(3 * size)};
      for (std::uint64_t index = 0; index < waiting; ++index) deliver(size, index);
      const std::array buffers{post(rooms[0]), post(rooms[1])};
      for (std::uint64_t index = waiting; index < 6; ++index) deliver(size, index);
      for (std::size_t which = 0; which < 2; ++which) {
        const std::vector<Completion> slices = slices_until_release(b, buffers[which]);
        ASSERT_EQ(slices.size(), 3U);
        for (const Completion& slice : slices) {
          EXPECT_EQ(slice.flags & ~FI_MULTI_RECV, FI_MSG | FI_RECV | FI_REMOTE_CQ_DATA);
          EXPECT_EQ(slice.source, to_a);
          ASSERT_EQ(slice.data / 3, which);
          ASSERT_EQ(slice.buf, rooms[which].data() + slice.data % 3 * size);
          EXPECT_BYTES(slice_of(slice), pattern(size, slice.data));
        }
      }
    }
  }
  EXPECT_TRUE(b.quiet());
}

TEST_F(MultiReceive, ReleaseWaitsForASlowEarlySlice) {
  Node quick;
  deliver(2 * MiB, 1);
  a.paused = true;
  Buffer room(2 * MiB + 128);
  const Op buffer = post(room);
  const Buffer small = pattern(64, 2);
  for (int count = 0; count < 2; ++count) quick.done(quick.send(quick.peer(b), small, FI_REMOTE_CQ_DATA, 2));
  await_arrivals(quick, b);
  a.paused = false;
  const std::vector<Completion> slices = slices_until_release(b, buffer);
  EXPECT_EQ(slices.size(), 3U);
  for (const Completion& slice : slices) EXPECT_TRUE(holds_pattern(slice_of(slice), slice.data));
  EXPECT_TRUE(b.quiet());
}

TEST_F(MultiReceive, BufferStaysWithExactlyTheMinimumLeft) {
  Buffer room(128 + 64);
  const Op buffer = post(room);
  deliver(128, 1);
  expect_still_posted(buffer);
  deliver(64, 2);
  EXPECT_EQ(slices_until_release(b, buffer).size(), 1U);
}

TEST_F(MultiReceive, BufferIsReleasedOneByteBelowTheMinimum) {
  Buffer room(128 + 63);
  const Op buffer = post(room);
  deliver(128, 1);
  EXPECT_EQ(slices_until_release(b, buffer).size(), 1U);
}

TEST_F(MultiReceive, FullBufferIsReleasedWithAMinimumOfZero) {
  set_minimum(b, 0);
  Buffer room(128);
  const Op buffer = post(room);
  deliver(0, 1);
  expect_still_posted(buffer);
  deliver(128, 2);
  EXPECT_EQ(slices_until_release(b, buffer).size(), 1U);
}

TEST_F(MultiReceive, MessageThatDoesNotFitTheRestGoesToTheNextBuffer) {
  for (const bool waiting : {false, true}) {
    Buffer first(1024, kGuard);
    Buffer second(1024);
    const auto send_both = [&] {
      deliver(512, 1);
      deliver(1000, 2);
    };
    if (waiting) send_both();
    const std::array buffers{post(first), post(second)};
    if (!waiting) send_both();
    EXPECT_EQ(slices_until_release(b, buffers[0]).size(), 1U);
    EXPECT_TRUE(holds_only(View(first).subspan(512), kGuard));
    EXPECT_BYTES(slice_of(slices_until_release(b, buffers[1]).at(0)), pattern(1000, 2));
  }
}

TEST_F(MultiReceive, MessageLargerThanAnUntouchedBufferIsTruncated) {
  for (const std::size_t size : {kEager, kLarge}) {
    Buffer room(size, kGuard);
    const Op buffer = post(Room(room).first(256));
    deliver(size, 1);
    const Completion slice = slices_until_release(b, buffer).at(0);
    EXPECT_EQ(slice.err, FI_ETRUNC);
    EXPECT_EQ(slice.olen, size - 256);
    EXPECT_BYTES(slice_of(slice), pattern(256, 1));
    EXPECT_TRUE(holds_only(View(room).subspan(256), kGuard));
  }
}

TEST_F(MultiReceive, CancellingReleasesAnUntouchedOrPartlyUsedBuffer) {
  for (const bool used : {false, true}) {
    Buffer room(1024);
    const Op buffer = post(room);
    if (used) {
      deliver(64, 1);
      expect_still_posted(buffer);
    }
    EXPECT_NE(expect_cancelled(b, buffer).flags & FI_MULTI_RECV, 0U);
    EXPECT_TRUE(b.quiet());
  }
}

TEST_F(MultiReceive, CancellingLetsASliceInFlightFinishFirst) {
  deliver(2 * MiB, 1);
  Buffer room(3 * MiB);
  const Op buffer = post(room);
  must(fi_cancel(&b.ep()->fid, buffer));
  const Completion slice = b.done(buffer);
  EXPECT_EQ(slice.flags & FI_MULTI_RECV, 0U);
  EXPECT_BYTES(slice_of(slice), pattern(2 * MiB, 1));
  EXPECT_NE(expect_failure(b, buffer, FI_ECANCELED).flags & FI_MULTI_RECV, 0U);
  EXPECT_TRUE(b.quiet());
}

TEST_F(MultiReceive, ReleaseIsReportedWhenCompletionsAreSuppressed) {
  Node c({.rx_flags = FI_MULTI_RECV, .selective = true});
  set_minimum(c, 64);
  Buffer room(256);
  const Op buffer = c.op();
  POST(fi_recv(c.ep(), room.data(), room.size(), nullptr, FI_ADDR_UNSPEC, buffer));
  const Buffer data = pattern(256, 1);
  for (std::size_t offset = 0; offset < 256; offset += 64)
    a.done(a.send(a.peer(c), View(data).subspan(offset, 64)));
  EXPECT_NE(c.done(buffer).flags & FI_MULTI_RECV, 0U);
  EXPECT_BYTES(room, data);
  EXPECT_TRUE(c.quiet());
}

TEST_F(MultiReceive, PlainReceivesKeepTheirPlaceInTheQueue) {
  Buffer before(64);
  Buffer room(128);
  Buffer after(64);
  const std::array receives{b.recv(before), post(room), b.recv(after)};
  for (std::uint64_t index = 0; index < 4; ++index) deliver(64, index);
  EXPECT_EQ(b.done(receives[0]).data, 0U);
  EXPECT_EQ(slices_until_release(b, receives[1]).size(), 2U);
  EXPECT_EQ(b.done(receives[2]).data, 3U);
}

}  // namespace
}  // namespace weft::test
