// Sleeping and waking, and rings turning hot and cold.
#include <random>
#include <thread>

#include "base/control_thread.hpp"
#include "fixture.hpp"

namespace weft::shm::test {
namespace {

class Waiting : public TwoStations {
 protected:
  /// Sends one frame to `a` as a proper sender would.
  void send(Puppet& puppet) {
    puppet.write(kWord);
    if (!puppet.is_hot()) {
      puppet.ring_bell();
      puppet.station_doorbell().fire([] {});
    }
    a.poll();
  }

  void heat(Puppet& puppet) {
    for (unsigned count = 0; count < kFramesToTurnHot; ++count) send(puppet);
    ASSERT_TRUE(puppet.is_hot());
  }

  void poll_rounds(unsigned rounds) {
    for (unsigned count = 0; count < rounds * kPollsPerRound; ++count) a.link->poll();
  }
};

TEST_F(Waiting, SetUpFramesAndClosureEachWakeASleeper) {
  const auto wakes_b = [&](const std::function<void()>& cause) {
    b.poll();
    EXPECT_TRUE(b.link->arm());
    EXPECT_FALSE(b.woken());
    cause();
    control.run();
    EXPECT_TRUE(b.woken());
    EXPECT_FALSE(b.link->arm()) << "there is work";
  };
  wakes_b([&] { a.connect(b.address); });
  wakes_b([&] { EXPECT_TRUE(a.contacts[0].send(make_frame(kSmall, 0))); });
  wakes_b([&] { EXPECT_TRUE(a.contacts[0].send(make_frame(kLargest, 0))); });
  wakes_b([&] { a.link.reset(); });
}

TEST_F(Waiting, AnEndpointThatOnlyPollsGetsNoDatagram) {
  join(a, b).near.fill(kSmall);
  b.poll();
  EXPECT_FALSE(a.woken() || b.woken());
}

TEST_F(Waiting, ARequestStandsAlthoughArmFoundWork) {
  const Ends ends = join(a, b);
  ends.near.fill(kSmall);
  EXPECT_FALSE(b.link->arm());
  b.poll();
  EXPECT_FALSE(b.woken());
  ASSERT_TRUE(ends.near.send(make_frame(kSmall, 0)));
  EXPECT_TRUE(b.woken());
}

TEST_F(Waiting, AFullSenderIsWokenWhenRoomReturns) {
  const Ends ends = join(a, b);
  for (const std::size_t size : {kSmall, kLargest}) {
    for (const bool armed_first : {false, true}) {
      a.poll();
      while (armed_first && !a.link->arm()) continue;
      ends.near.fill(size);
      while (!armed_first && !a.link->arm()) ends.near.fill(size);
      EXPECT_FALSE(a.woken());
      b.poll();
      EXPECT_TRUE(a.woken()) << size << ", " << armed_first;
    }
  }
}

TEST_F(Waiting, RoomThatReturnedBeforeArmIsWork) {
  join(a, b).near.fill(kSmall);
  b.poll();
  EXPECT_FALSE(a.link->arm());
  EXPECT_TRUE(a.link->arm());
}

TEST_F(Waiting, RoomThatCrossedTheRequestIsFoundAfterTheSettleTime) {
  Puppet puppet(a);
  puppet.connect(control).fill(kSmall);
  ASSERT_TRUE(a.link->arm());
  control.advance(kSettleTime);
  EXPECT_TRUE(a.woken());
  ASSERT_TRUE(a.link->arm());
  control.advance(1min);
  EXPECT_FALSE(a.woken()) << "waiting for a stopped peer takes no more wake-ups";
  puppet.station_segment.ring.ring().consumed = kPublishBytes;
  EXPECT_FALSE(a.link->arm());
}

TEST_F(Waiting, AFrameThatCrossedArmIsFoundAfterTheSettleTime) {
  Puppet puppet(a);
  const Contact& contact = puppet.connect(control);
  heat(puppet);
  ASSERT_TRUE(a.link->arm());
  EXPECT_FALSE(puppet.is_hot());
  puppet.write(kWord);  // it read "hot" just before
  control.advance(kSettleTime);
  EXPECT_TRUE(a.woken());
  EXPECT_FALSE(a.link->arm());
  a.link->poll();
  EXPECT_EQ(contact.frames.size(), kFramesToTurnHot + 1);

  ASSERT_TRUE(a.link->arm());
  control.advance(1min);
  EXPECT_FALSE(a.woken() || control.has_pending_timer());
}

TEST_F(Waiting, RingsOfAnEndpointThatKeepsSleepingStayCold) {
  Puppet puppet(a);
  puppet.connect(control);
  for (unsigned count = 0; count < 4 * kFramesToTurnHot; ++count) {
    ASSERT_TRUE(a.link->arm());
    send(puppet);
    ASSERT_FALSE(puppet.is_hot());
  }
  heat(puppet);
}

TEST_F(Waiting, IdleRingsTurnColdAndMakeRoomForBusyOnes) {
  std::deque<Puppet> puppets;
  for (std::size_t count = 0; count <= kHotRings; ++count) puppets.emplace_back(a).connect(control);
  for (std::size_t index = 0; index < kHotRings; ++index) heat(puppets[index]);
  for (unsigned count = 0; count < 2 * kFramesToTurnHot; ++count) send(puppets.back());
  EXPECT_FALSE(puppets.back().is_hot());
  EXPECT_EQ(a.contacts.back().frames.size(), 2 * kFramesToTurnHot);

  for (unsigned round = 0; round < kIdleRoundsToCool + 2; ++round) {
    send(puppets[0]);
    poll_rounds(1);
  }
  for (const Puppet& puppet : puppets) EXPECT_EQ(puppet.is_hot(), &puppet == &puppets[0]);

  puppets[1].write(kWord);  // it read "hot" just before
  a.link->poll();
  EXPECT_EQ(a.contacts[1].frames.size(), kFramesToTurnHot + 1);

  control.advance(kSettleTime);
  poll_rounds(1);
  send(puppets.back());
  EXPECT_TRUE(puppets.back().is_hot());
}

TEST_F(Waiting, APollerFindsAFrameWhoseBellNeverRang) {
  join(b, a);
  Puppet puppet(a);
  const Contact& contact = puppet.connect(control);
  puppet.write(kWord);
  a.poll();
  EXPECT_TRUE(contact.frames.empty()) << "an idle poll reads no cold ring";
  poll_rounds(2);
  EXPECT_EQ(contact.frames.size(), 1U);
}

TEST_F(Waiting, MoreSleepersThanOneSocketHasDatagramsForAreAllWoken) {
  std::deque<Station> sleepers;
  for (int count = 0; count < 400; ++count) join(a, sleepers.emplace_back(control));
  for (Station& sleeper : sleepers) ASSERT_TRUE(sleeper.link->arm());
  for (const Contact& contact : a.contacts) ASSERT_TRUE(contact.send(make_frame(kSmall, 0)));
  control.run();
  for (const Station& sleeper : sleepers) ASSERT_TRUE(sleeper.woken());
}

/// Sends `count` frames in random bursts and receives as many. Sleeps whenever it can do neither.
void converse(Station& station, const Address& peer, std::uint64_t count, unsigned seed) {
  std::mt19937 random(seed);
  const auto frame = [](std::uint64_t number) {
    return make_frame(number % 37 == 0 ? 20'000 : number % 11 == 0 ? 700 : kSmall, number);
  };
  Contact& contact = station.connect(peer);
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  std::uint64_t lead = 1;
  while (sent < count || received < count) {
    ASSERT_EQ(contact.error, 0) << contact.cause;
    // A lead of 1 is a ping-pong, and a long one fills the ring.
    if (random() % 64 == 0) lead = std::array{1, 1, 40, 600}[random() % 4];
    while (sent < std::min(count, received + lead) && contact.send(frame(sent))) ++sent;
    for (unsigned polls = 1 + random() % 3 / 2 * 200; polls != 0; --polls) station.link->poll();
    if (contact.frames.empty() && (sent < count || received < count) && station.link->arm()) {
      ASSERT_TRUE(station.woken(20s)) << "sent " << sent << ", received " << received;
    }
    for (; !contact.frames.empty(); contact.frames.pop_front()) {
      ASSERT_TRUE(contact.frames.front() == frame(received++));
    }
  }
}

TEST(Threads, NoWakeUpIsLostBetweenTwoEndpointsThatSleep) {
  const std::shared_ptr<Control> control = control_thread();
  for (unsigned seed = 1; seed <= 20; ++seed) {
    Station a(*control);
    Station b(*control);
    std::thread other([&] { converse(b, a.address, 4000, seed + 100); });
    converse(a, b.address, 4000, seed);
    other.join();
  }
}

TEST(Threads, EndpointsComeAndGoWhileOthersConnectToThem) {
  const std::shared_ptr<Control> control = control_thread();
  const auto churn = [&] {
    for (int turn = 0; turn < 100; ++turn) {
      Station from(*control);
      auto to = std::make_unique<Station>(*control);
      const Contact& contact = from.connect(to->address);
      ASSERT_TRUE(contact.send(make_frame(kLargest, 0)));
      if (turn % 2 == 0) to->poll();
      to.reset();
      for (from.poll(); contact.error == 0; from.poll()) ASSERT_TRUE(!from.link->arm() || from.woken(20s));
    }
  };
  std::thread other(churn);
  churn();
  other.join();
}

}  // namespace
}  // namespace weft::shm::test
