// Blocking calls and wait descriptors: no wake-up is lost, and waiting costs no CPU.
#include <poll.h>

#include "api/suite.hpp"

namespace weft::test {
namespace {

int patience_in_ms() { return static_cast<int>(patience().count()); }

/// A provider that misses a wake-up may still find the entry when the call times out, so that fails too.
fi_cq_tagged_entry sleep_for_entry(const Node& node, Where where = Where()) {
  fi_cq_tagged_entry entry{};
  const auto start = std::chrono::steady_clock::now();
  must(fi_cq_sread(node.cq(), &entry, 1, nullptr, patience_in_ms()), where);
  if (std::chrono::steady_clock::now() - start >= patience()) fail("no wake-up came", where);
  return entry;
}

/// Sleeps as an event loop does, on the object's descriptor, until `ready` holds.
void sleep_on_descriptor(const Node& node, fid* object, const std::function<bool()>& ready) {
  pollfd descriptor{.events = POLLIN};
  must(fi_control(object, FI_GETWAIT, &descriptor.fd));
  const auto deadline = std::chrono::steady_clock::now() + patience();
  while (!ready()) {
    if (std::chrono::steady_clock::now() > deadline) fail("timed out");
    const int armed = fi_trywait(node.domain()->fabric.get(), &object, 1);
    if (armed == -FI_EAGAIN) continue;
    must(armed);
    if (poll(&descriptor, 1, patience_in_ms()) != 1) fail("no wake-up came");
  }
}

void expect_no_cpu_during(const std::function<void(int)>& sleep) {
  constexpr auto kNap = 200ms;
  const auto start = std::chrono::steady_clock::now();
  const auto used = cpu_time();
  sleep(kNap.count());
  EXPECT_GE(std::chrono::steady_clock::now() - start, kNap);
  EXPECT_LT(cpu_time() - used, kNap / 4);
}

TEST(Waiting, BlockingReadTimesOutOrReturnsWhatIsThere) {
  for (const fi_wait_obj wait : {FI_WAIT_UNSPEC, FI_WAIT_FD, FI_WAIT_YIELD}) {
    Node node({.wait = wait});
    fi_cq_tagged_entry entry{};
    for (const int limit : {0, 5}) EXPECT_EQ(fi_cq_sread(node.cq(), &entry, 1, nullptr, limit), -FI_EAGAIN);
    const Op receive = node.trecv({}, 1);
    POST(fi_tinject(node.ep(), nullptr, 0, node.peer(node), 1));
    fi_addr_t source = FI_ADDR_NOTAVAIL;
    EXPECT_EQ(fi_cq_sreadfrom(node.cq(), &entry, 1, &source, nullptr, -1), 1);
    EXPECT_EQ(entry.op_context, receive);
    EXPECT_EQ(source, node.peer(node));
    node.trecv({}, 2, 0, FI_ADDR_UNSPEC, FI_PEEK);
    EXPECT_EQ(fi_cq_sread(node.cq(), &entry, 1, nullptr, -1), -FI_EAVAIL);
  }
}

TEST(Waiting, QueueWithoutAWaitObjectRefusesToBlock) {
  const Node node;
  fi_cq_tagged_entry entry{};
  const ssize_t result = fi_cq_sread(node.cq(), &entry, 1, nullptr, 5);
  EXPECT_TRUE(result < 0 && result != -FI_EAGAIN) << result;
  int descriptor = -1;
  EXPECT_LT(fi_control(&node.cq()->fid, FI_GETWAIT, &descriptor), 0);
}

TEST(Waiting, TrywaitRefusesWhileAnEntryWaits) {
  Node node({.wait = FI_WAIT_FD});
  fid* queue = &node.cq()->fid;
  const auto try_wait = [&] { return fi_trywait(node.domain()->fabric.get(), &queue, 1); };
  must(fi_cancel(&node.ep()->fid, node.trecv({}, 1)));
  EXPECT_EQ(try_wait(), -FI_EAGAIN);
  node.next();
  EXPECT_EQ(retry(try_wait), 0);
}

TEST(Waiting, IdleEndpointsUseNoCpu) {
  Node sleeper({.wait = FI_WAIT_FD, .enable = false});
  fid_cntr* counter = sleeper.bind_counter(FI_RECV, FI_WAIT_UNSPEC);
  sleeper.enable();
  Node automatic({.progress = FI_PROGRESS_AUTO});
  pass_message(automatic, sleeper, kLarge);
  pass_message(sleeper, automatic, kLarge);
  sleeper.trecv({}, 1, 0, sleeper.peer(automatic));
  fi_cq_tagged_entry entry{};
  expect_no_cpu_during(
      [&](int limit) { EXPECT_EQ(fi_cq_sread(sleeper.cq(), &entry, 1, nullptr, limit), -FI_EAGAIN); });
  expect_no_cpu_during([&](int limit) { EXPECT_EQ(fi_cntr_wait(counter, 2, limit), -FI_ETIMEDOUT); });
}

TEST(ThreadsWaiting, DescriptorWakesForFirstAndLaterMessagesOnEachLink) {
  const MixedLinks nodes({.wait = FI_WAIT_FD});
  Node& hub = *nodes.hub;
  for (Node* sender : {nodes.near.get(), nodes.far.get(), nodes.near.get(), nodes.far.get()}) {
    const Op receive = hub.trecv({}, 1);
    const fi_addr_t to = sender->peer(hub);
    const auto late = in_background([&] {
      std::this_thread::sleep_for(10ms);
      sender->done(sender->tsend(to, {}, 1));
    });
    std::optional<Completion> entry;
    sleep_on_descriptor(hub, &hub.cq()->fid, [&] { return (entry = hub.poll()).has_value(); });
    EXPECT_EQ(entry->op_context, receive);
  }
}

TEST(ThreadsWaiting, TwoSleepersFinishSetUpAndEveryProtocol) {
  for (const fi_wait_obj wait : {FI_WAIT_UNSPEC, FI_WAIT_FD}) {
    std::array<Node, 2> nodes{Node({.wait = wait}), Node({.wait = wait})};
    const std::array peers{nodes[0].peer(nodes[1]), nodes[1].peer(nodes[0])};
    in_threads(2, [&](std::size_t side) {
      Dice dice(side);
      for (std::size_t turn = 0; turn < scaled(200); ++turn) {
        const std::size_t size = turn < 2 ? 2 * MiB : turn < 10 ? kProtocolSizes[turn / 2 % 4] : 8;
        Buffer data = pattern(size, turn % 2 == side ? turn : 0);
        // Varies where in its way to sleep the other side is caught.
        if (dice.one_in(2)) std::this_thread::sleep_for(std::chrono::microseconds(dice.below(100)));
        const Op operation = turn % 2 == side
                                 ? nodes[side].tsend(peers[side], data, turn, FI_DELIVERY_COMPLETE)
                                 : nodes[side].trecv(data, turn);
        ASSERT_EQ(sleep_for_entry(nodes[side]).op_context, operation);
        ASSERT_TRUE(holds_pattern(data, turn));
      }
    });
  }
}

TEST(ThreadsWaiting, SleepingSenderWakesWhenAFullLinkClears) {
  constexpr int kCount = 200;
  Node sender({.wait = FI_WAIT_UNSPEC});
  Node receiver({.wait = FI_WAIT_UNSPEC});
  const Buffer data = pattern(kMedium, 1);
  receiver.paused = true;
  for (int count = 0; count < kCount; ++count)
    sender.tsend(sender.peer(receiver), data, 1, FI_TRANSMIT_COMPLETE);
  const auto sleeper = in_background([&] {
    for (int count = 0; count < kCount; ++count) sleep_for_entry(sender);
  });
  std::this_thread::sleep_for(10ms);
  for (int count = 0; count < kCount; ++count) {
    Buffer room(kMedium);
    receiver.trecv(room, 1);
    sleep_for_entry(receiver);
    ASSERT_BYTES(room, data);
  }
}

TEST(ThreadsWaiting, SleeperIsWokenByASignalAndByAnotherThreadsOperation) {
  for (const fi_wait_obj wait : {FI_WAIT_UNSPEC, FI_WAIT_FD, FI_WAIT_YIELD}) {
    Node node({.threading = FI_THREAD_SAFE, .wait = wait});
    const fi_addr_t self = node.peer(node);
    const auto waker = [](const std::function<ssize_t()>& call) {
      return in_background([call] {
        std::this_thread::sleep_for(10ms);
        must(call());
      });
    };
    const auto signaller = waker([&] { return fi_cq_signal(node.cq()); });
    fi_cq_tagged_entry entry{};
    const auto start = std::chrono::steady_clock::now();
    EXPECT_EQ(fi_cq_sread(node.cq(), &entry, 1, nullptr, patience_in_ms()), -FI_EAGAIN);
    EXPECT_LT(std::chrono::steady_clock::now() - start, patience());

    const Op receive = node.trecv({}, 1);
    const auto sender = waker([&] { return fi_tinject(node.ep(), nullptr, 0, self, 1); });
    EXPECT_EQ(sleep_for_entry(node).op_context, receive);
  }
}

TEST(ThreadsWaiting, CounterWaitEndsAtItsThresholdOrOnAnError) {
  for (const fi_wait_obj wait : {FI_WAIT_UNSPEC, FI_WAIT_FD, FI_WAIT_YIELD}) {
    Node node({.threading = FI_THREAD_SAFE, .enable = false});
    fid_cntr* counter = node.bind_counter(FI_RECV, wait);
    node.enable();
    const Buffer name = node.name();
    for (int count = 0; count < 3; ++count) node.trecv({}, 1);
    std::atomic<bool> stopped = false;
    const auto other = in_background([&] {
      Node sender;
      const fi_addr_t to = sender.insert(name);
      for (int count = 0; count < 3; ++count) sender.done(sender.tsend(to, {}, 1, FI_DELIVERY_COMPLETE));
      std::this_thread::sleep_for(10ms);
      must(fi_cntr_add(counter, 1));
      // Only an error that comes during the wait has to end it.
      while (!stopped) {
        std::this_thread::sleep_for(10ms);
        if (fi_cntr_read(counter) > 4) must(fi_cntr_adderr(counter, 1));
      }
    });
    const auto start = std::chrono::steady_clock::now();
    EXPECT_EQ(fi_cntr_wait(counter, 4, patience_in_ms()), 0);
    EXPECT_EQ(fi_cntr_read(counter), 4U);
    EXPECT_EQ(fi_cntr_add(counter, 1), 0);
    EXPECT_EQ(fi_cntr_wait(counter, 100, patience_in_ms()), -FI_EAVAIL);
    EXPECT_LT(std::chrono::steady_clock::now() - start, patience());
    stopped = true;
  }
}

TEST(ThreadsWaiting, CounterDescriptorWakesForARemoteWrite) {
  Node origin;
  Node target({.caps = kUsualCaps | FI_RMA_EVENT, .enable = false});
  fid_cntr* counter = target.bind_counter(FI_REMOTE_WRITE, FI_WAIT_FD);
  target.enable();
  Buffer memory(kLarge);
  const Region region = target.expose(memory);
  const fi_addr_t to = origin.peer(target);
  for (std::uint64_t round = 1; round <= 2; ++round) {
    const Buffer data = pattern(kLarge, round);
    const auto writer = in_background([&] { origin.done(origin.write(to, data, region.start)); });
    sleep_on_descriptor(target, &counter->fid, [&] { return fi_cntr_read(counter) == round; });
    EXPECT_BYTES(memory, data);
  }
}

}  // namespace
}  // namespace weft::test
