// Frames: what they cost, and how peers share an endpoint's queues and buffers.
#include "fixture.hpp"

namespace weft::verbs::test {
namespace {

using VerbsFrames = VerbsLink;

TEST_F(VerbsFrames, EverySizeArrivesWholeWhateverTheInlineLimit) {
  for (const std::uint32_t limit : {828U, 100U, 32U, 0U}) {
    use_device([&](fake::DeviceSpec& device) { device.max_inline = limit; });
    Station& a = add();
    Station& b = add();
    Contact& to_b = join(a, b);
    for (std::size_t size = 0; size < to_b.channel->max_body; size += size < 300 ? 1 : 997)
      send_all(to_b, 1, size);
    send_all(to_b, kMaxHeadWords, to_b.channel->max_body);
    EXPECT_EQ(b.latest().received, to_b.sent);
    EXPECT_EQ(fake::counters().inlined != 0, limit != 0);
  }
}

TEST_F(VerbsFrames, SmallOneTakesOneInlineRequestRarelySignalledAndNoKernelCall) {
  constexpr std::size_t kFrames = 6400;
  const LockedMemoryLimit limit(8 * MiB);
  Station& a = add();
  Station& b = add();
  Contact& to_b = join(a, b);
  const fake::Counters before = fake::counters();
  while (to_b.sent < kFrames) {
    ASSERT_TRUE(to_b.send());
    a.link->poll();
    b.link->poll();
  }
  const fake::Counters after = fake::counters();
  EXPECT_EQ(b.latest().received, kFrames);
  EXPECT_EQ(after.work_requests - before.work_requests, kFrames);
  EXPECT_EQ(after.inlined - before.inlined, kFrames);
  EXPECT_LE(after.signalled - before.signalled, kFrames / 32);
  EXPECT_LE(after.receive_posts - before.receive_posts, kFrames / 16);
  EXPECT_EQ(after.kernel_calls, before.kernel_calls);
}

TEST_F(VerbsFrames, PollWithNoChannelLeavesTheDeviceAlone) {
  Station& a = add();
  const auto polls_of_one = [&] {
    const std::size_t before = fake::counters().polls;
    a.link->poll();
    return fake::counters().polls - before;
  };
  EXPECT_EQ(polls_of_one(), 0U);
  Contact& contact = join(a, add());
  EXPECT_EQ(polls_of_one(), 1U);
  contact.channel->close();
  settle();
  EXPECT_EQ(polls_of_one(), 0U);
  pass(1s);
  EXPECT_FALSE(control.has_pending_timer());
}

TEST_F(VerbsFrames, RepliesFindRoomAfterOrdinaryFramesAreRefused) {
  for (const std::size_t size : {std::size_t{8}, kBuffered}) {
    use_device([](fake::DeviceSpec& device) { device.max_inline = 92; });
    Station& a = add();
    Station& b = add();
    Contact& to_b = join(a, b);
    b.computing = true;
    while (to_b.fill(size) != 0) settle();
    EXPECT_TRUE(to_b.send(size, Urgency::reply));
    EXPECT_TRUE(to_b.send(size, Urgency::reply));
    b.computing = false;
    settle();
    EXPECT_EQ(b.latest().received, to_b.sent);
  }
}

TEST_F(VerbsFrames, HostMayAnswerAndCloseFromInsideAFrame) {
  Station& a = add();
  Station& b = add();
  b.on_each_frame = [](Contact& contact) {
    EXPECT_TRUE(contact.send());
    contact.given_up = contact.received == 3;
    if (contact.given_up) contact.channel->close();
  };
  Contact& to_b = a.connect(b);
  for (int frame = 0; frame < 10; ++frame) ASSERT_TRUE(to_b.send());
  pass(2ms);
  EXPECT_EQ(b.latest().received, 3U);
  EXPECT_EQ(to_b.received, 3U);
  EXPECT_TRUE(to_b.closed() && b.latest().closed());
}

TEST_F(VerbsFrames, DrainedWaitsForUnsignalledFramesAndForNothingElse) {
  Station& a = add();
  Station& b = add();
  Contact& to_b = join(a, b);
  EXPECT_TRUE(a.link->drained());
  fake::set_delayed(true);
  ASSERT_TRUE(to_b.send());
  EXPECT_FALSE(a.link->drained());
  settle();
  EXPECT_FALSE(a.link->drained());
  fake::set_delayed(false);
  settle();
  EXPECT_TRUE(a.link->drained());

  fake::set_delayed(true);
  const std::size_t before = fake::counters().work_requests;
  pass(kTimeout / 2);
  ASSERT_GT(fake::counters().work_requests, before) << "a keepalive is in flight";
  EXPECT_TRUE(a.link->drained());
}

TEST_F(VerbsFrames, EndsWithDifferentBuffersAgreeOnTheSmaller) {
  const LockedMemoryLimit usual(8 * MiB);
  Station& large = add();
  Station& other_large = add();
  const LockedMemoryLimit low(512 * KiB);
  Station& small = add();
  Contact& to_small = join(large, small);
  EXPECT_LT(to_small.channel->max_body, join(large, other_large).channel->max_body);
  EXPECT_EQ(to_small.channel->max_body, small.latest().channel->max_body);
  send_all(to_small, 100, to_small.channel->max_body);
  EXPECT_EQ(small.latest().received, 100U);
}

TEST_F(VerbsFrames, ReceiversThatHaveStoppedStarveNobodyAndAreNotTakenForDead) {
  const LockedMemoryLimit limit(512 * KiB);
  Station& hub = add();
  Station& live = add();
  Contact& to_live = join(hub, live);
  for (int count = 0; count < 20; ++count) {
    Station& stopped = add(0ms);
    Contact& contact = join(hub, stopped);
    stopped.computing = true;
    do {
      settle();
      control.advance(120ms);
      settle();
    } while (contact.fill(kBuffered) != 0 || contact.sent == 0);
  }
  if (!to_live.send(kBuffered)) pass(250ms);
  send_all(to_live, 200, kBuffered);
  send_all(to_live, 200, 8);
  EXPECT_EQ(live.latest().received, to_live.sent);

  pass(kTimeout + 1s);
  for (Station& station : stations) station.computing = false;
  settle();
  auto peer = stations.begin();
  for (const Contact& contact : hub.contacts) {
    EXPECT_FALSE(contact.closed()) << contact.cause;
    EXPECT_EQ((++peer)->latest().received, contact.sent);
  }
}

TEST_F(VerbsFrames, TinyCompletionQueueServesManyPeersAndSurvivesTheirDeaths) {
  for (const bool old_rxe : {false, true}) {
    use_device([&](fake::DeviceSpec& device) {
      device.max_cqe = 32;
      device.old_rxe = old_rxe;
    });
    Station& hub = add();
    for (int count = 0; count < 40; ++count) join(add(), hub);
    // Idle peers with unsignalled frames behind them must not use the queue up.
    for (Contact& contact : hub.contacts) send_all(contact, 3, 8);
    // A hub that does not poll gets every receive completion that there can be.
    hub.computing = true;
    for (Station& station : stations) station.latest().fill();
    // And then one for each request that it may have in flight, as all of them fail.
    fake::cut_off(hub.node);
    for (Contact& contact : hub.contacts) contact.fill();
    hub.computing = false;
    pass(kTimeout);
    for (const Contact& contact : hub.contacts) EXPECT_EQ(contact.error, FI_ETIMEDOUT);

    fake::cut_off(hub.node, false);
    Contact& fresh = join(hub, stations.back());
    send_all(fresh, 100, 8);
    EXPECT_EQ(stations.back().latest().received, 100U);
  }
}

TEST_F(VerbsFrames, SleeperIsWokenByASetUpAFrameAndRoom) {
  Station& a = add();
  Station& b = add();
  const auto sleeps_until = [&](Station& station, const std::function<void()>& action) {
    station.poll();
    ASSERT_TRUE(station.link->arm());
    EXPECT_FALSE(readable(station.link->wait_descriptor()));
    action();
    EXPECT_TRUE(readable(station.link->wait_descriptor()));
  };
  sleeps_until(b, [&] {
    a.connect(b);
    control.advance(2ms);
  });
  settle();
  sleeps_until(b, [&] { EXPECT_TRUE(a.latest().send()); });
  EXPECT_FALSE(b.link->arm()) << "a frame waits";
  EXPECT_FALSE(b.link->arm());
  while (a.latest().fill() != 0) a.poll();
  sleeps_until(a, [&] { b.poll(); });
  settle();
  EXPECT_EQ(b.latest().received, a.latest().sent);
}

}  // namespace
}  // namespace weft::verbs::test
