// Sending and receiving. fi_msg(3) and fi_tagged(3) promise the same, so each case runs through both.
#include "api/suite.hpp"

namespace weft::test {
namespace {

class Messages : public Pair, public testing::WithParamInterface<std::uint64_t> {
 protected:
  static constexpr std::uint64_t kTag = 0x7123'4567'89ab'cdef;

  static bool tagged() { return GetParam() == FI_TAGGED; }

  Op send(View data, std::uint64_t flags = 0) {
    return tagged() ? a.tsend(to_b, data, kTag, flags, kCqData) : a.send(to_b, data, flags, kCqData);
  }
  Op receive(Room room) { return tagged() ? b.trecv(room, kTag) : b.recv(room); }

  /// Posts both operations, with the message waiting for its receive or the other way round.
  std::pair<Op, Op> exchange(View data, Room room, bool unexpected, std::uint64_t flags = 0) {
    Op received = unexpected ? nullptr : receive(room);
    const Op sent = send(data, flags);
    if (unexpected) {
      await_arrivals(a, b);
      received = receive(room);
    }
    return {sent, received};
  }

  void expect_entry(const Completion& entry, std::size_t size, bool with_data) const {
    EXPECT_EQ(entry.flags, GetParam() | FI_RECV | (with_data ? FI_REMOTE_CQ_DATA : 0));
    EXPECT_EQ(entry.len, size);
    EXPECT_EQ(with_data ? entry.data : kCqData, kCqData);
    EXPECT_EQ(tagged() ? entry.tag : kTag, kTag);
  }
};

INSTANTIATE_TEST_SUITE_P(, Messages, testing::Values(FI_MSG, FI_TAGGED),
                         [](const auto& test) { return test.param == FI_MSG ? "Untagged" : "Tagged"; });

TEST_P(Messages, EverySizeArrivesWholeBeforeOrAfterItsReceive) {
  std::vector<std::size_t> sizes{2 * MiB + 1};
  for (std::size_t size = 0; size < 72; ++size) sizes.push_back(size);
  for (std::size_t size = 128; size <= 128 * KiB; size *= 2)
    sizes.insert(sizes.end(), {size - 1, size, size + 1});
  for (const std::size_t size : sizes) {
    for (const bool unexpected : {false, true}) {
      SCOPED_TRACE(testing::Message() << size << " bytes, unexpected: " << unexpected);
      const Buffer data = pattern(size, size);
      Buffer room(size + 16, kGuard);
      const auto [sent, received] = exchange(data, room, unexpected);
      const Completion entry = b.done(received);
      expect_entry(entry, size, false);
      EXPECT_EQ(entry.source, to_a);
      EXPECT_EQ(a.done(sent).flags, GetParam() | FI_SEND);
      ASSERT_BYTES(View(room).first(size), data);
      ASSERT_TRUE(holds_only(View(room).subspan(size), kGuard));
    }
  }
  EXPECT_TRUE(a.quiet());
  EXPECT_TRUE(b.quiet());
}

TEST_P(Messages, ShortCallsWorkWithAndWithoutRemoteData) {
  for (const std::size_t size : kProtocolSizes) {
    for (const bool with_data : {false, true}) {
      const Buffer data = pattern(size, with_data);
      Buffer room(size);
      const Op sent = a.op();
      const Op received = b.op();
      if (tagged()) {
        POST(fi_trecv(b.ep(), room.data(), size, nullptr, to_a, kTag, 0, received));
        POST(with_data ? fi_tsenddata(a.ep(), data.data(), size, nullptr, kCqData, to_b, kTag, sent)
                       : fi_tsend(a.ep(), data.data(), size, nullptr, to_b, kTag, sent));
      } else {
        POST(fi_recv(b.ep(), room.data(), size, nullptr, to_a, received));
        POST(with_data ? fi_senddata(a.ep(), data.data(), size, nullptr, kCqData, to_b, sent)
                       : fi_send(a.ep(), data.data(), size, nullptr, to_b, sent));
      }
      a.done(sent);
      expect_entry(b.done(received), size, with_data);
      EXPECT_BYTES(room, data);
    }
  }
}

TEST_P(Messages, InjectFreesTheBufferAtOnceAndReportsNothing) {
  for (const std::size_t size : {std::size_t{0}, std::size_t{8}, a.info().tx_attr->inject_size}) {
    for (const bool with_data : {false, true}) {
      Buffer data = pattern(size, 1);
      if (tagged()) {
        POST(with_data ? fi_tinjectdata(a.ep(), data.data(), size, kCqData, to_b, kTag)
                       : fi_tinject(a.ep(), data.data(), size, to_b, kTag));
      } else {
        POST(with_data ? fi_injectdata(a.ep(), data.data(), size, kCqData, to_b)
                       : fi_inject(a.ep(), data.data(), size, to_b));
      }
      fill(data, 2);
      expect_entry(b.done(receive(data)), size, with_data);
      EXPECT_TRUE(holds_pattern(data, 1));
    }
  }
  EXPECT_TRUE(a.quiet());
}

TEST_P(Messages, InjectFlagCopiesEvenBehindABacklog) {
  const Buffer filler = pattern(kMedium, 1);
  Buffer data = pattern(a.info().tx_attr->inject_size, 2);
  b.paused = true;
  for (int count = 0; count < 40; ++count) send(filler);
  b.paused = false;
  const Op sent = send(data, FI_INJECT);
  fill(data, 3);
  Buffer room(kMedium);
  for (int count = 0; count < 40; ++count) b.done(receive(room));
  b.done(receive(data));
  a.done(sent);
  EXPECT_TRUE(holds_pattern(data, 2));
}

TEST_P(Messages, VectorsNeedNotBeCutAlike) {
  const std::size_t limit = std::min(a.info().tx_attr->iov_limit, a.info().rx_attr->iov_limit);
  for (const std::size_t size : kProtocolSizes) {
    for (const auto& counts : {std::array<std::size_t, 2>{limit, 1}, {1, limit}, {3, limit}, {limit, 2}}) {
      SCOPED_TRACE(testing::Message() << size << " bytes from " << counts[0] << " pieces into " << counts[1]);
      Buffer data = pattern(size, counts[0]);
      Buffer room(size);
      std::vector<iovec> from = cut(data, counts[0]);
      std::vector<iovec> into = cut(room, counts[1]);
      // Reversed pieces show a provider that takes them for one run.
      std::reverse(from.begin(), from.end());
      std::reverse(into.begin(), into.end());
      const auto joined = [](const std::vector<iovec>& pieces) {
        std::string bytes;
        for (const iovec& piece : pieces) bytes.append(static_cast<char*>(piece.iov_base), piece.iov_len);
        return bytes;
      };
      const Op sent = a.op();
      const Op received = b.op();
      // The arrays are temporaries: without FI_ASYNC_IOV the provider may not keep them.
      POST(tagged()
               ? fi_trecvv(b.ep(), std::vector(into).data(), nullptr, into.size(), to_a, kTag, 0, received)
               : fi_recvv(b.ep(), std::vector(into).data(), nullptr, into.size(), to_a, received));
      POST(tagged() ? fi_tsendv(a.ep(), std::vector(from).data(), nullptr, from.size(), to_b, kTag, sent)
                    : fi_sendv(a.ep(), std::vector(from).data(), nullptr, from.size(), to_b, sent));
      expect_entry(b.done(received), size, false);
      a.done(sent);
      EXPECT_TRUE(joined(into) == joined(from));
    }
  }
}

TEST_P(Messages, NoPiecesMakeAnEmptyMessage) {
  const Op sent = a.op();
  const Op received = b.op();
  POST(tagged() ? fi_trecvv(b.ep(), nullptr, nullptr, 0, to_a, kTag, 0, received)
                : fi_recvv(b.ep(), nullptr, nullptr, 0, to_a, received));
  POST(tagged() ? fi_tsendv(a.ep(), nullptr, nullptr, 0, to_b, kTag, sent)
                : fi_sendv(a.ep(), nullptr, nullptr, 0, to_b, sent));
  expect_entry(b.done(received), 0, false);
  a.done(sent);
}

TEST_P(Messages, TruncationKeepsThePrefixAndSparesTheNextMessage) {
  for (const std::size_t size : kProtocolSizes) {
    for (const std::size_t space : {std::size_t{0}, std::size_t{1}, size / 2, size - 1}) {
      for (const bool unexpected : {false, true}) {
        SCOPED_TRACE(testing::Message() << size << " bytes into " << space << ", unexpected: " << unexpected);
        const Buffer data = pattern(size, space);
        Buffer room(size, kGuard);
        const auto [sent, received] = exchange(data, Room(room).first(space), unexpected, FI_REMOTE_CQ_DATA);
        const Completion entry = expect_failure(b, received, FI_ETRUNC);
        expect_entry(entry, space, true);
        EXPECT_EQ(entry.olen, size - space);
        a.done(sent);
        EXPECT_BYTES(View(room).first(space), View(data).first(space));
        EXPECT_TRUE(holds_only(View(room).subspan(space), kGuard));
        pass_message(a, b, kEager);
      }
    }
  }
}

TEST_P(Messages, MixedSizesKeepTheirOrder) {
  std::vector<Buffer> data;
  std::vector<Op> sent;
  for (std::size_t index = 0; index < 24; ++index) {
    data.push_back(pattern(kProtocolSizes[index * 3 % 4], index));
    sent.push_back(send(data.back(), index < 23 ? FI_MORE : 0));
  }
  Buffer room(kLarge);
  for (const Buffer& expected : data) {
    const std::size_t size = b.done(receive(room)).len;
    ASSERT_BYTES(View(room).first(size), expected);
  }
  for (const Op operation : sent) a.done(operation);
}

TEST_P(Messages, BufferMayChangeOnceTheSendCompletes) {
  for (const std::uint64_t level : {FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE}) {
    for (const std::size_t size : kProtocolSizes) {
      Buffer data = pattern(size, level);
      Buffer room(size);
      const auto [sent, received] = exchange(data, room, false, level);
      a.done(sent);
      fill(data, 0);
      b.done(received);
      EXPECT_TRUE(holds_pattern(room, level));
    }
  }
}

TEST_P(Messages, DeliveryCompleteMeansThatTheBytesAreInPlace) {
  for (const std::size_t size : kProtocolSizes) {
    const Buffer data = pattern(size, 1);
    Buffer room(size);
    b.paused = true;
    const auto [sent, received] = exchange(data, room, false, FI_DELIVERY_COMPLETE);
    EXPECT_TRUE(a.quiet());
    b.paused = false;
    a.done(sent);
    EXPECT_BYTES(room, data);
    b.done(received);
  }
}

TEST_P(Messages, DeliveryIsAcknowledgedByTheCallThatConsumedTheMessage) {
  pass_message(a, b);
  const Buffer data = pattern(8, 1);
  Buffer room(8);
  b.paused = true;
  const auto [sent, received] = exchange(data, room, false, FI_DELIVERY_COMPLETE);
  b.done(received);
  a.done(sent);
}

TEST_P(Messages, DeliveryIsAcknowledgedAlthoughTheReceiverStopsWithItsLastByte) {
  for (const std::size_t size : kProtocolSizes) {
    const Buffer data = pattern(size, 1);
    Buffer room(size);
    const auto [sent, received] = exchange(data, room, false, FI_DELIVERY_COMPLETE);
    b.done(received);
    b.paused = true;
    a.done(sent);
    b.paused = false;
  }
}

TEST_P(Messages, DeliveryCompleteDoesNotWaitForAReceive) {
  Buffer data = pattern(kEager, 1);
  a.done(send(data, FI_DELIVERY_COMPLETE));
  fill(data, 2);
  b.done(receive(data));
  EXPECT_TRUE(holds_pattern(data, 1));
}

TEST_P(Messages, EndpointSendsToItself) {
  const fi_addr_t self = a.peer(a);
  for (const std::size_t size : kProtocolSizes) {
    for (const bool unexpected : {false, true}) {
      const Buffer data = pattern(size, unexpected);
      Buffer room(size);
      const auto post_receive = [&] { return tagged() ? a.trecv(room, kTag, 0, self) : a.recv(room, self); };
      Op received = unexpected ? nullptr : post_receive();
      const Op sent = tagged() ? a.tsend(self, data, kTag) : a.send(self, data);
      await_arrivals(a, a);
      if (unexpected) received = post_receive();
      EXPECT_EQ(a.done(received).source, self);
      a.done(sent);
      EXPECT_BYTES(room, data);
    }
  }
}

}  // namespace
}  // namespace weft::test
