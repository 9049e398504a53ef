// fi_rma(3). Cases repeat their operations, because the first use of a key may take another path than later
// ones.
#include "api/suite.hpp"

namespace weft::test {
namespace {

class Rma : public Pair {
 protected:
  /// Returns once the target can see every earlier write.
  void flush() { a.done(a.write(to_b, {}, at, FI_FENCE | FI_DELIVERY_COMPLETE)); }
  void expect_notice(std::size_t size) {
    const Completion entry = b.next();
    EXPECT_EQ(entry.err, 0);
    EXPECT_EQ(entry.op_context, nullptr);
    EXPECT_EQ(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
    EXPECT_EQ(entry.data, kCqData);
    EXPECT_BYTES(View(memory).first(size), pattern(size, size));
  }

  Buffer memory = Buffer(kLarge + 16, kGuard);
  Region region = b.expose(memory);
  Remote at = region.start;
};

TEST_F(Rma, EverySizeIsWrittenAndReadInPlace) {
  std::vector<std::size_t> sizes{0, 1, 7, kLarge};
  for (std::size_t size = 64; size <= 128 * KiB; size *= 4)
    sizes.insert(sizes.end(), {size - 1, size, size + 1});
  for (const std::size_t size : sizes) {
    SCOPED_TRACE(size);
    std::fill(memory.begin(), memory.end(), kGuard);
    const Buffer data = pattern(size, size);
    const std::array contexts{a.op(), a.op()};
    POST(fi_write(a.ep(), data.data(), size, nullptr, to_b, at.address + 3, at.key, contexts[0]));
    EXPECT_EQ(a.done(contexts[0]).flags, FI_RMA | FI_WRITE);
    flush();
    EXPECT_BYTES(View(memory).subspan(3, size), data);
    EXPECT_TRUE(holds_only(View(memory).first(3), kGuard));
    EXPECT_TRUE(holds_only(View(memory).subspan(3 + size), kGuard));

    Buffer room(size + 8, kGuard);
    POST(fi_read(a.ep(), room.data(), size, nullptr, to_b, at.address + 3, at.key, contexts[1]));
    EXPECT_EQ(a.done(contexts[1]).flags, FI_RMA | FI_READ);
    EXPECT_BYTES(View(room).first(size), data);
    EXPECT_TRUE(holds_only(View(room).subspan(size), kGuard));
  }
  EXPECT_TRUE(b.quiet());
}

TEST_F(Rma, TransfersLongerThanOneOperationAreSplit) {
  const ScopedSetting limit("MAX_TRANSFER", "64K");
  Node origin;
  Node target;
  Buffer exposed(kLarge);
  const Region split = target.expose(exposed);
  for (std::uint64_t round = 0; round < 2; ++round) {
    Buffer data = pattern(kLarge, round);
    origin.done(origin.write(origin.peer(target), data, split.start));
    EXPECT_BYTES(exposed, data);
    fill(exposed, round + 10);
    origin.done(origin.read(origin.peer(target), data, split.start));
    EXPECT_BYTES(data, exposed);
    pass_message(origin, target, 5 * MiB / 4);
  }
}

TEST_F(Rma, LocalVectorsGatherAndScatter) {
  for (const std::size_t size : kProtocolSizes) {
    Buffer data = pattern(size, 1);
    std::vector<iovec> pieces = cut(data, a.info().tx_attr->iov_limit);
    std::rotate(pieces.begin(), pieces.begin() + 1, pieces.end());
    Buffer expected = data;
    std::rotate(expected.begin(), expected.begin() + static_cast<std::ptrdiff_t>(pieces.back().iov_len),
                expected.end());
    const std::array contexts{a.op(), a.op()};
    POST(fi_writev(a.ep(), std::vector(pieces).data(), nullptr, pieces.size(), to_b, at.address, at.key,
                   contexts[0]));
    a.done(contexts[0]);
    flush();
    EXPECT_BYTES(View(memory).first(size), expected);
    fill(data, 2);
    POST(fi_readv(a.ep(), std::vector(pieces).data(), nullptr, pieces.size(), to_b, at.address, at.key,
                  contexts[1]));
    a.done(contexts[1]);
    EXPECT_TRUE(holds_pattern(data, 1));
  }
}

TEST_F(Rma, RemoteVectorsSpanRegions) {
  Buffer other(kLarge);
  const Region second = b.expose(other);
  for (const std::size_t size : kProtocolSizes) {
    Buffer data = pattern(size, 1);
    const std::vector<iovec> local = cut(data, 4);
    const std::size_t half = size / 2;
    const std::array<fi_rma_iov, 3> remote{{{second.start.address + 5, half, second.start.key},
                                            {at.address, 0, at.key},
                                            {at.address + 1, size - half, at.key}}};
    const fi_msg_rma message{local.data(),  nullptr,       local.size(), to_b,
                             remote.data(), remote.size(), a.op(),       0};
    POST(fi_writemsg(a.ep(), &message, FI_DELIVERY_COMPLETE));
    a.done(message.context);
    EXPECT_BYTES(View(other).subspan(5, half), View(data).first(half));
    EXPECT_BYTES(View(memory).subspan(1, size - half), View(data).subspan(half));
    fill(data, 2);
    POST(fi_readmsg(a.ep(), &message, 0));
    a.done(message.context);
    EXPECT_TRUE(holds_pattern(data, 1));
  }
  EXPECT_TRUE(a.quiet());
}

TEST_F(Rma, InjectFreesTheBufferAtOnce) {
  for (const std::size_t size :
       {a.info().tx_attr->inject_size, std::size_t{1}, a.info().tx_attr->inject_size}) {
    Buffer data = pattern(size, 1);
    POST(fi_inject_write(a.ep(), data.data(), size, to_b, at.address, at.key));
    fill(data, 2);
    const Op flagged = a.write(to_b, data, at + size, FI_INJECT | FI_FENCE);
    fill(data, 3);
    a.done(flagged);
    flush();
    EXPECT_TRUE(holds_pattern(View(memory).first(size), 1));
    EXPECT_TRUE(holds_pattern(View(memory).subspan(size, size), 2));
    fill(memory, 4);
  }
  EXPECT_TRUE(a.quiet());
}

TEST_F(Rma, InjectedWriteLandsThoughTheCallerNeverCallsAgain) {
  for (std::uint8_t value = 1; value <= 2; ++value) {
    POST(fi_inject_write(a.ep(), &value, 1, to_b, at.address, at.key));
    a.paused = true;
    drive_until([&] { return memory[0] == value; });
    a.paused = false;
    flush();
  }
}

TEST_F(Rma, RemoteDataIsReportedAfterTheBytesAndTakesNoReceive) {
  const Op receive = b.recv({});
  for (const std::size_t size : {std::size_t{0}, std::size_t{8}, kEager, kMedium, kLarge}) {
    const Buffer data = pattern(size, size);
    const Op write = a.op();
    POST(fi_writedata(a.ep(), data.data(), size, nullptr, kCqData, to_b, at.address, at.key, write));
    expect_notice(size);
    a.done(write);
  }
  POST(fi_inject_writedata(a.ep(), pattern(16, 16).data(), 16, kCqData, to_b, at.address, at.key));
  expect_notice(16);
  a.done(a.write(to_b, pattern(24, 24), at, FI_INJECT | FI_REMOTE_CQ_DATA, kCqData));
  expect_notice(24);
  expect_cancelled(b, receive);
}

TEST_F(Rma, BufferMayChangeOnceTheWriteCompletes) {
  for (const std::uint64_t level : {FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE}) {
    for (const std::size_t size : kProtocolSizes) {
      Buffer data = pattern(size, level);
      a.done(a.write(to_b, data, at, level));
      fill(data, 0);
      if (level != FI_DELIVERY_COMPLETE) flush();
      EXPECT_TRUE(holds_pattern(View(memory).first(size), level));
    }
  }
}

TEST_F(Rma, FencedMessageFindsEarlierWritesDone) {
  for (std::uint64_t round = 0; round < 3; ++round) {
    const Buffer data = pattern(kLarge, round);
    const Op write = a.write(to_b, data, at, FI_INJECT_COMPLETE);
    const std::array sends{a.tsend(to_b, {}, 1, FI_FENCE), a.tsend(to_b, {}, 2)};
    // What follows a fenced operation is held back with it.
    EXPECT_EQ(b.done(b.trecv({}, 0, kAnyTag)).tag, 1U);
    EXPECT_BYTES(View(memory).first(kLarge), data);
    b.done(b.trecv({}, 2));
    for (const Op operation : {write, sends[0], sends[1]}) a.done(operation);
  }
}

TEST_F(Rma, FenceWaitsForAnUnmatchedSendAndHoldsBackNoOtherPeer) {
  Node c;
  const Buffer data = pattern(kLarge, 1);
  const Op send = a.tsend(to_b, data, 1);
  const Op write = a.write(to_b, View(data).first(8), at, FI_FENCE | FI_DELIVERY_COMPLETE);
  b.await_unexpected(1);
  pass_message(a, c);
  EXPECT_TRUE(a.quiet());
  EXPECT_TRUE(holds_only(memory, kGuard));
  Buffer room(kLarge);
  b.done(b.trecv(room, 1));
  a.done(send);
  a.done(write);
  EXPECT_BYTES(View(memory).first(8), View(data).first(8));
}

TEST_F(Rma, ManyOperationsAreUnderWayInBothDirections) {
  constexpr std::size_t kCount = 300;
  const Buffer data = pattern(kCount * kEager, 1);
  const Region back = a.expose(data, FI_REMOTE_READ);
  Buffer room(data.size());
  for (std::size_t offset = 0; offset < data.size(); offset += kEager) {
    a.write(to_b, View(data).subspan(offset, kEager), at + offset);
    b.read(to_a, Room(room).subspan(offset, kEager), back.start + offset);
  }
  for (std::size_t count = 0; count < kCount; ++count) {
    ASSERT_EQ(a.next().err, 0);
    ASSERT_EQ(b.next().err, 0);
  }
  EXPECT_BYTES(View(memory).first(data.size()), data);
  EXPECT_BYTES(room, data);
}

TEST_F(Rma, EndpointReachesItsOwnMemory) {
  for (const std::size_t size : kProtocolSizes) {
    Buffer data = pattern(size, 1);
    b.done(b.write(b.peer(b), data, at));
    EXPECT_BYTES(View(memory).first(size), data);
    fill(memory, 2);
    b.done(b.read(b.peer(b), data, at));
    EXPECT_BYTES(data, View(memory).first(size));
  }
}

}  // namespace
}  // namespace weft::test
