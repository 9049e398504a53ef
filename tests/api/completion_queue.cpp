// fi_cq(3), without blocking.
#include <cstring>

#include "api/suite.hpp"

namespace weft::test {
namespace {

using CompletionQueue = Pair;

TEST_F(CompletionQueue, EachFormatFillsItsOwnEntriesAndNoMore) {
  const std::array<std::pair<fi_cq_format, std::size_t>, 4> formats{
      {{FI_CQ_FORMAT_CONTEXT, sizeof(fi_cq_entry)},
       {FI_CQ_FORMAT_MSG, sizeof(fi_cq_msg_entry)},
       {FI_CQ_FORMAT_DATA, sizeof(fi_cq_data_entry)},
       {FI_CQ_FORMAT_TAGGED, sizeof(fi_cq_tagged_entry)}}};
  for (const auto& [format, size] : formats) {
    SCOPED_TRACE(format);
    Node c({.format = format});
    Buffer data(8);
    const std::array receives{c.trecv(data, 5), c.trecv(data, 5), c.trecv(data, 5)};
    for (int count = 0; count < 3; ++count) POST(fi_tinjectdata(a.ep(), "message", 8, kCqData, a.peer(c), 5));
    // An untagged message that arrives proves that the three have.
    a.done(a.send(a.peer(c), {}, FI_DELIVERY_COMPLETE));

    Buffer entries(3 * size, kGuard);
    ASSERT_EQ(fi_cq_read(c.cq(), entries.data(), 2), 2);
    EXPECT_TRUE(holds_only(View(entries).subspan(2 * size), kGuard));
    ASSERT_EQ(fi_cq_read(c.cq(), entries.data() + 2 * size, 100), 1);
    EXPECT_EQ(fi_cq_read(c.cq(), entries.data(), 1), -FI_EAGAIN);
    for (std::size_t index = 0; index < 3; ++index) {
      // What the format leaves out stays as it is here.
      const std::uint64_t flags = FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA;
      fi_cq_tagged_entry entry{nullptr, flags, 8, nullptr, kCqData, 5};
      std::memcpy(&entry, entries.data() + index * size, size);
      EXPECT_EQ(entry.op_context, receives[index]);
      EXPECT_EQ(entry.flags, flags);
      EXPECT_EQ(entry.len, 8U);
      EXPECT_EQ(entry.data, kCqData);
      EXPECT_EQ(entry.tag, 5U);
    }
  }
}

TEST_F(CompletionQueue, UnspecifiedFormatStillGivesTheContext) {
  Node c({.format = FI_CQ_FORMAT_UNSPEC});
  const Op send = c.tsend(c.peer(a), {}, 1);
  EXPECT_EQ(c.next().op_context, send);
}

TEST_F(CompletionQueue, ReadOfNoEntriesDrivesProgressAndTakesNothing) {
  const Buffer data = pattern(kLarge, 1);
  Buffer room(kLarge);
  const Op receive = b.trecv(room, 1);
  a.done(a.tsend(to_b, data, 1, FI_DELIVERY_COMPLETE));
  EXPECT_BYTES(room, data);
  EXPECT_EQ(b.next().op_context, receive);
}

TEST_F(CompletionQueue, ErrorKeepsItsPlaceAmongSuccesses) {
  const std::array receives{b.trecv({}, 1), b.trecv({}, 1), b.trecv({}, 1)};
  for (const std::size_t size : {0, 1, 0}) POST(fi_tinject(a.ep(), "x", size, to_b, 1));
  a.done(a.send(to_b, {}, FI_DELIVERY_COMPLETE));

  std::array<fi_cq_tagged_entry, 3> entries{};
  fi_cq_err_entry error{};
  ASSERT_EQ(fi_cq_read(b.cq(), entries.data(), 3), 1);
  EXPECT_EQ(entries[0].op_context, receives[0]);
  for (int again = 0; again < 2; ++again) EXPECT_EQ(fi_cq_read(b.cq(), entries.data(), 3), -FI_EAVAIL);
  ASSERT_EQ(fi_cq_readerr(b.cq(), &error, 0), 1);
  EXPECT_EQ(error.op_context, receives[1]);
  EXPECT_EQ(fi_cq_readerr(b.cq(), &error, 0), -FI_EAGAIN);
  ASSERT_EQ(fi_cq_read(b.cq(), entries.data(), 3), 1);
  EXPECT_EQ(entries[0].op_context, receives[2]);
}

TEST_F(CompletionQueue, ErrorDataStaysWithinTheCallersBuffer) {
  Node server({.caps = FI_TAGGED | FI_SOURCE | FI_SOURCE_ERR});
  server.trecv({}, 1);
  a.done(a.tsend(a.peer(server), {}, 1));
  fi_cq_tagged_entry entry{};
  ASSERT_EQ(retry([&] { return fi_cq_read(server.cq(), &entry, 1); }), -FI_EAVAIL);
  Buffer room(64, kGuard);
  fi_cq_err_entry error{.err_data = room.data(), .err_data_size = 16};
  ASSERT_EQ(fi_cq_readerr(server.cq(), &error, 0), 1);
  EXPECT_EQ(error.err_data, room.data());
  EXPECT_EQ(error.err_data_size, 16U);
  const Buffer name = a.name();
  EXPECT_BYTES(View(room).first(16), View(name).first(16));
  EXPECT_TRUE(holds_only(View(room).subspan(16), kGuard));
}

TEST_F(CompletionQueue, ErrorsCanBePrinted) {
  const Completion error = expect_cancelled(b, b.trecv({}, 1));
  const std::string whole = fi_cq_strerror(b.cq(), error.prov_errno, error.err_data, nullptr, 0);
  EXPECT_GT(whole.size(), 3U);
  std::array<char, 4> text{};
  fi_cq_strerror(b.cq(), error.prov_errno, error.err_data, text.data(), text.size());
  EXPECT_EQ(std::string(text.data()), whole.substr(0, 3));
}

TEST_F(CompletionQueue, SelectiveCompletionReportsOnlyWhatAsksAndWhatFails) {
  Node c({.selective = true});
  const fi_addr_t self = c.peer(c);
  for (const std::size_t size : kProtocolSizes) {
    for (const fi_addr_t to : {self, c.peer(a)}) {
      Node& receiver = to == self ? c : a;
      const Buffer data = pattern(size, to);
      Buffer room(size);
      POST(fi_trecv(receiver.ep(), room.data(), size, nullptr, FI_ADDR_UNSPEC, 1, 0, c.op()));
      POST(fi_tsend(c.ep(), data.data(), size, nullptr, to, 1, c.op()));
      const Op last = c.tsend(to, {}, 2, FI_FENCE | FI_DELIVERY_COMPLETE);
      EXPECT_EQ(c.next().op_context, last);
      EXPECT_BYTES(room, data);
    }
  }
  EXPECT_TRUE(c.quiet());
  const Op too_short = c.op();
  POST(fi_trecv(c.ep(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, 3, 0, too_short));
  POST(fi_tinject(a.ep(), "x", 1, a.peer(c), 3));
  expect_failure(c, too_short, FI_ETRUNC);
}

TEST_F(CompletionQueue, DefaultFlagsApplyOnlyToCallsThatTakeNone) {
  Node c({.tx_flags = FI_COMPLETION, .rx_flags = FI_COMPLETION, .selective = true});
  const fi_addr_t to = c.peer(a);
  const fi_msg_tagged silent{.addr = to, .tag = 1};
  POST(fi_tsendmsg(c.ep(), &silent, 0));
  POST(fi_trecvmsg(c.ep(), &silent, 0));
  POST(fi_tinject(c.ep(), nullptr, 0, to, 1));
  const std::array reported{c.op(), c.op()};
  POST(fi_tsend(c.ep(), nullptr, 0, nullptr, to, 1, reported[0]));
  POST(fi_trecv(c.ep(), nullptr, 0, nullptr, to, 1, 0, reported[1]));
  for (int count = 0; count < 2; ++count) a.done(a.tsend(a.peer(c), {}, 1));
  for (const Op operation : reported) c.done(operation);
  EXPECT_TRUE(c.quiet());
}

TEST_F(CompletionQueue, EachDirectionHasItsQueueAndEndpointsMayShareOne) {
  const Domain& domain = *a.domain();
  const auto transmit = domain.open_cq();
  const auto ep = domain.open_endpoint();
  must(fi_ep_bind(ep.get(), &a.av()->fid, 0));
  must(fi_ep_bind(ep.get(), &transmit->fid, FI_TRANSMIT));
  must(fi_ep_bind(ep.get(), &a.cq()->fid, FI_RECV));
  must(fi_enable(ep.get()));

  const std::array contexts{a.op(), a.op()};
  POST(fi_trecv(ep.get(), nullptr, 0, nullptr, to_b, 2, 0, contexts[0]));
  POST(fi_tsend(ep.get(), nullptr, 0, nullptr, to_b, 1, contexts[1]));
  b.done(b.trecv({}, 1));
  b.done(b.tsend(b.insert(name_of(ep.get())), {}, 2));
  EXPECT_EQ(a.next().op_context, contexts[0]);
  pass_message(b, a);
  fi_cq_tagged_entry entry{};
  EXPECT_EQ(retry([&] { return fi_cq_read(transmit.get(), &entry, 1); }), 1);
  EXPECT_EQ(entry.op_context, contexts[1]);
  EXPECT_TRUE(a.quiet());
}

TEST_F(CompletionQueue, TinyQueueReadLateLosesNothingFromManyPeers) {
  constexpr std::uint64_t kEach = 300;
  const auto domain = std::make_shared<Domain>();
  Node hub({.cq_size = 2}, domain, domain->open_av({.count = 1}));
  std::array<Node, 6> senders;
  for (std::size_t count = 0; count < senders.size() * kEach; ++count) hub.trecv({}, 0, kAnyTag);
  for (Node& sender : senders) {
    hub.peer(sender);
    for (std::uint64_t tag = 0; tag < kEach; ++tag)
      POST(fi_tinject(sender.ep(), nullptr, 0, sender.peer(hub), tag));
    sender.done(sender.send(sender.peer(hub), {}, FI_DELIVERY_COMPLETE));
  }
  for (const Node& sender : senders) {
    const fi_addr_t source = hub.peer(sender);
    for (std::uint64_t tag = 0; tag < kEach; ++tag) {
      const Completion entry = hub.next();
      ASSERT_EQ(entry.source, source);
      ASSERT_EQ(entry.tag, tag);
    }
  }
}

TEST_F(CompletionQueue, UnsupportedAttributesAreRefused) {
  for (fi_cq_attr attr :
       {fi_cq_attr{.format = static_cast<fi_cq_format>(7)}, fi_cq_attr{.wait_obj = FI_WAIT_SET},
        fi_cq_attr{.wait_obj = FI_WAIT_MUTEX_COND}, fi_cq_attr{.flags = FI_TAGGED}}) {
    fid_cq* cq = nullptr;
    EXPECT_LT(fi_cq_open(a.domain()->domain.get(), &attr, &cq, nullptr), 0);
  }
}

}  // namespace
}  // namespace weft::test
