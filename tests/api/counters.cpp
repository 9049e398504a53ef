// fi_cntr(3), without blocking.
#include "api/suite.hpp"

namespace weft::test {
namespace {

/// An endpoint with one counter for each kind of event.
struct Counted : Node {
  static constexpr std::array<std::uint64_t, 6> kKinds{FI_SEND, FI_RECV,         FI_WRITE,
                                                       FI_READ, FI_REMOTE_WRITE, FI_REMOTE_READ};
  using Counts = std::map<std::uint64_t, std::uint64_t>;

  Counted() : Node({.caps = kUsualCaps | FI_RMA_EVENT, .selective = true, .enable = false}) {
    for (const std::uint64_t kind : kKinds) counters[kind] = bind_counter(kind);
    enable();
  }
  /// The counters that are not zero.
  [[nodiscard]] Counts counts(std::uint64_t (*read_one)(fid_cntr*) = fi_cntr_read) const {
    Counts values;
    for (const auto& [kind, counter] : counters) {
      if (const std::uint64_t value = read_one(counter)) values[kind] = value;
    }
    return values;
  }
  void expect_counts(const Counts& expected, Where where = Where()) const {
    for (const auto& count : expected) {
      drive_until([&] { return fi_cntr_read(counters.at(count.first)) >= count.second; }, where);
    }
    drive_for(5ms);
    EXPECT_EQ(counts(), expected) << "at line " << where.line;
  }

  std::map<std::uint64_t, fid_cntr*> counters;
};

class Counters : public testing::Test {
 protected:
  Counted a;
  Counted b;
  fi_addr_t to_b = a.peer(b);
  Buffer memory = Buffer(kLarge);
  Region region = b.expose(memory);
};

TEST_F(Counters, ValuesCanBeAddedToAndSet) {
  fid_cntr* counter = a.counters[FI_SEND];
  must(fi_cntr_add(counter, 5));
  must(fi_cntr_adderr(counter, 2));
  must(fi_cntr_add(counter, std::uint64_t{1} << 40));
  EXPECT_EQ(fi_cntr_read(counter), (std::uint64_t{1} << 40) + 5);
  EXPECT_EQ(fi_cntr_readerr(counter), 2U);
  must(fi_cntr_set(counter, 10));
  must(fi_cntr_seterr(counter, 0));
  a.done(a.tsend(to_b, {}, 1));
  EXPECT_EQ(fi_cntr_read(counter), 11U);
  EXPECT_EQ(fi_cntr_readerr(counter), 0U);
  EXPECT_EQ(fi_close(&counter->fid), -FI_EBUSY);
}

TEST_F(Counters, WaitWithNoTimeoutPollsEvenWithoutAWaitObject) {
  EXPECT_EQ(fi_cntr_wait(a.counters[FI_SEND], 0, 0), 0);
  EXPECT_EQ(fi_cntr_wait(a.counters[FI_SEND], 1, 0), -FI_ETIMEDOUT);
  a.paused = true;
  a.write(to_b, pattern(8, 1), region.start, FI_INJECT);
  drive_until([&] { return fi_cntr_wait(a.counters[FI_WRITE], 1, 0) == 0; });
}

TEST_F(Counters, MessagesCountOnceAndTheirProtocolNotAtAll) {
  for (const std::size_t size : kProtocolSizes) pass_message(a, b, size);
  POST(fi_inject(a.ep(), "x", 1, to_b));
  POST(fi_tinjectdata(a.ep(), "x", 1, kCqData, to_b, 1));
  POST(fi_send(a.ep(), "x", 1, nullptr, to_b, nullptr));
  a.expect_counts({{FI_SEND, 7}});
  b.expect_counts({{FI_RECV, 4}});
  POST(fi_recv(b.ep(), &memory[0], 1, nullptr, FI_ADDR_UNSPEC, nullptr));
  POST(fi_recv(b.ep(), &memory[1], 1, nullptr, FI_ADDR_UNSPEC, nullptr));
  POST(fi_trecv(b.ep(), &memory[2], 1, nullptr, FI_ADDR_UNSPEC, 1, 0, nullptr));
  b.expect_counts({{FI_RECV, 7}});
}

TEST_F(Counters, EachMessageInAMultiReceiveBufferCounts) {
  const Op buffer = b.recv(memory, FI_ADDR_UNSPEC, FI_MULTI_RECV);
  for (int count = 0; count < 3; ++count) POST(fi_inject(a.ep(), "message", 8, to_b));
  b.expect_counts({{FI_RECV, 3}});
  must(fi_cancel(&b.ep()->fid, buffer));
}

TEST_F(Counters, RmaCountsOnceAtBothEnds) {
  Buffer local(kLarge);
  for (const std::size_t size : kProtocolSizes) {
    a.done(a.write(to_b, View(local).first(size), region.start));
    a.done(a.read(to_b, Room(local).first(size), region.start));
  }
  const Remote at = region.start;
  POST(fi_inject_write(a.ep(), "x", 1, to_b, at.address, at.key));
  POST(fi_inject_writedata(a.ep(), nullptr, 0, kCqData, to_b, at.address, at.key));
  POST(fi_write(a.ep(), "x", 1, nullptr, to_b, at.address, at.key, nullptr));
  POST(fi_read(a.ep(), local.data(), 1, nullptr, to_b, at.address, at.key, nullptr));
  a.expect_counts({{FI_WRITE, 7}, {FI_READ, 5}});
  b.expect_counts({{FI_REMOTE_WRITE, 7}, {FI_REMOTE_READ, 5}});
}

TEST_F(Counters, AtomicsCountAsWritesUnlessTheyFetch) {
  const std::uint64_t one = 1;
  std::uint64_t result = 0;
  const Remote at = region.start;
  POST(fi_atomic(a.ep(), &one, 1, nullptr, to_b, at.address, at.key, FI_UINT64, FI_SUM, nullptr));
  POST(fi_inject_atomic(a.ep(), &one, 1, to_b, at.address, at.key, FI_UINT64, FI_SUM));
  POST(fi_compare_atomic(a.ep(), &one, 1, nullptr, &one, nullptr, &result, nullptr, to_b, at.address, at.key,
                         FI_UINT64, FI_CSWAP, nullptr));
  for (int count = 0; count < 2; ++count) a.fetch_add(to_b, at, 1);
  a.expect_counts({{FI_WRITE, 2}, {FI_READ, 3}});
  b.expect_counts({{FI_REMOTE_WRITE, 2}, {FI_REMOTE_READ, 3}});
}

TEST_F(Counters, FailuresGoToTheErrorCount) {
  const Remote nowhere{0, region.start.key + 1'000'000};
  Buffer local(8);
  expect_failure(a, a.write(to_b, local, nowhere), FI_EACCES);
  expect_failure(a, a.read(to_b, local, nowhere), FI_EACCES);
  POST(fi_inject_write(a.ep(), "x", 1, to_b, nowhere.address, nowhere.key));
  EXPECT_EQ(a.next().err, FI_EACCES);
  a.done(a.tsend(to_b, local, 1));
  expect_failure(b, b.trecv({}, 1), FI_ETRUNC);
  a.expect_counts({{FI_SEND, 1}});
  b.expect_counts({});
  EXPECT_EQ(a.counts(fi_cntr_readerr), (Counted::Counts{{FI_WRITE, 2}, {FI_READ, 1}}));
  EXPECT_EQ(fi_cntr_readerr(b.counters[FI_RECV]), 1U);
}

TEST(Counter, InjectedWriteCountsOnlyOnceTheTargetCanSeeIt) {
  Node origin({.enable = false});
  fid_cntr* counter = origin.bind_counter(FI_READ | FI_WRITE);
  origin.enable();
  Node target;
  std::uint64_t word = 0;
  const Region region = target.expose(bytes_of(word));
  for (std::uint64_t value = 1; value <= 20; ++value) {
    POST(
        fi_inject_write(origin.ep(), &value, 8, origin.peer(target), region.start.address, region.start.key));
    drive_until([&] { return fi_cntr_read(counter) == value; });
    ASSERT_EQ(word, value);
  }
}

TEST(Counter, RegionCountsTheWritesAndAtomicsThatChangeIt) {
  Node origin;
  Node target({.caps = kUsualCaps | FI_RMA_EVENT});
  const fi_addr_t to = origin.peer(target);
  const auto counter = target.domain()->open_counter();
  Buffer memory(kLarge);
  const Region watched = target.expose(memory);
  const Region other = target.expose(memory);
  must(fi_mr_bind(watched.mr.get(), &counter->fid, FI_REMOTE_WRITE));
  must(fi_mr_enable(watched.mr.get()));
  EXPECT_EQ(fi_close(&counter->fid), -FI_EBUSY);

  std::uint64_t writes = 0;
  target.paused = true;
  for (const std::size_t size : kProtocolSizes) {
    const Buffer data = pattern(size, 1);
    const Op write = origin.write(to, data, watched.start);
    ++writes;
    // Reading the counter is the target's only call.
    drive_until([&] { return fi_cntr_read(counter.get()) == writes; });
    EXPECT_BYTES(View(memory).first(size), data);
    origin.done(write);
  }
  target.paused = false;
  origin.fetch_add(to, watched.start, 1);
  learn_key(origin, target, watched);
  origin.done(origin.write(to, pattern(8, 1), other.start, FI_INJECT | FI_DELIVERY_COMPLETE));
  EXPECT_EQ(fi_cntr_read(counter.get()), writes + 1);
}

TEST(Counter, OneCounterServesSeveralEndpointsButAnEventOnlyOneCounter) {
  const auto domain = std::make_shared<Domain>();
  const auto counter = domain->open_counter();
  const auto second = domain->open_counter();
  std::array<Node, 2> nodes{Node({.enable = false}, domain), Node({.enable = false}, domain)};
  for (Node& node : nodes) {
    must(fi_ep_bind(node.ep(), &counter->fid, FI_SEND | FI_RECV));
    EXPECT_EQ(fi_ep_bind(node.ep(), &second->fid, FI_RECV), -FI_EINVAL);
    node.enable();
  }
  pass_message(nodes[0], nodes[1]);
  pass_message(nodes[1], nodes[0]);
  EXPECT_EQ(fi_cntr_read(counter.get()), 4U);
}

}  // namespace
}  // namespace weft::test
