// Peers that die or close, and paths that break.
#include "fixture.hpp"

namespace weft::verbs::test {
namespace {

using VerbsFailure = VerbsLink;

TEST_F(VerbsFailure, SendToAKilledPeerClosesThatChannelAlone) {
  Station& a = add();
  Station& victim = add();
  Station& other = add();
  Contact& to_victim = join(a, victim);
  Contact& to_other = join(a, other);
  victim.kill();
  to_victim.fill(kBuffered);
  send_all(to_other, 100, kBuffered);
  EXPECT_EQ(to_victim.error, FI_ETIMEDOUT);
  EXPECT_MENTIONS(to_victim.cause, "fake0 port 1");
  EXPECT_FALSE(to_victim.can_reconnect);
  EXPECT_EQ(other.latest().received, 100U);
}

TEST_F(VerbsFailure, SilentDeathWakesASleeperWellWithinTheTimeout) {
  Station& a = add();
  Station& b = add();
  const Contact& contact = join(a, b);
  pass(kTimeout);
  b.kill();
  // The double fails a request at once. An adapter's retries take up to two thirds of the timeout.
  for (auto waited = 0ms; waited < kTimeout / 3; waited += 100ms) {
    control.advance(100ms);
    if (readable(a.link->wait_descriptor())) a.poll();
  }
  EXPECT_EQ(contact.error, FI_ETIMEDOUT);
}

TEST_F(VerbsFailure, PeerThatDiesWithItsReceiveQueueFullIsNoticed) {
  Station& a = add();
  Station& b = add();
  Contact& contact = join(a, b);
  b.computing = true;
  while (contact.fill() != 0) settle();
  b.kill();
  settle();
  EXPECT_EQ(contact.error, FI_ETIMEDOUT);
  EXPECT_TRUE(a.link->drained());
}

TEST_F(VerbsFailure, BrokenPathAllowsReconnectingOnlyIfNoFrameWasLost) {
  for (const bool lose_one : {false, true}) {
    use_device([](fake::DeviceSpec&) {});
    Station& a = add();
    Station& b = add();
    Contact& first = join(a, b);
    send_all(first, 3, 8);
    fake::cut_off(a.node);
    ASSERT_TRUE(!lose_one || first.send());
    pass(kTimeout);
    EXPECT_EQ(first.error, FI_ETIMEDOUT);
    EXPECT_EQ(first.can_reconnect, !lose_one);

    fake::cut_off(a.node, false);
    send_all(join(a, b), 5, 8);
    EXPECT_EQ(b.latest().received, 5U);
  }
}

TEST_F(VerbsFailure, ComputingPeerHearsOfOldFramesThenTheClosureThenNewFrames) {
  for (const bool old_rxe : {false, true}) {
    use_device([&](fake::DeviceSpec& device) { device.old_rxe = old_rxe; });
    Station& a = add();
    Station& b = add();
    Contact& first = join(a, b);
    send_all(b.latest(), 2, 8);  // unsignalled, so b must find out that they arrived
    b.computing = true;
    send_all(first, 3, 8);
    fake::cut_off(a.node);
    pass(kTimeout);
    ASSERT_TRUE(first.closed());
    fake::cut_off(a.node, false);
    send_all(join(a, b), 5, 8);

    pass(1s);
    b.computing = false;
    pass(1s);
    ASSERT_EQ(b.contacts.size(), 2U);
    EXPECT_EQ(b.contacts[0].received, 3U);
    EXPECT_TRUE(b.contacts[0].can_reconnect);
    EXPECT_EQ(b.contacts[1].received, 5U);
  }
}

TEST_F(VerbsFailure, FramesOutliveASenderThatDrainedAndLeft) {
  Station& a = add();
  Station& b = add();
  b.computing = true;
  send_all(join(a, b), 10, 8);
  while (!a.link->drained()) a.poll();
  a.link.reset();
  settle();
  b.poll();
  ASSERT_EQ(b.contacts.size(), 1U);
  EXPECT_EQ(b.latest().received, 10U);
  EXPECT_EQ(b.latest().error, FI_ECONNRESET) << "and no time has passed";
  EXPECT_FALSE(b.latest().can_reconnect);
}

TEST_F(VerbsFailure, CloseNeedsNoAnswerInAnyState) {
  Station& a = add();
  Station& b = add();
  Contact& established = join(a, b);
  fake::cut_off(b.node);
  established.channel->close();
  Contact& never_offered = a.connect(b);
  never_offered.channel->close();
  Contact& offered = a.connect(b);
  ASSERT_TRUE(offered.send(kBuffered));
  pass(2ms);
  offered.channel->close();
  settle();
  for (const Contact& contact : a.contacts) EXPECT_EQ(contact.error, FI_ECANCELED);
  EXPECT_TRUE(a.link->drained());
}

TEST_F(VerbsFailure, AdapterThatFailsClosesEveryChannelAndRefusesNewOnes) {
  Station& a = add();
  Station& b = add();
  const Contact& contact = join(a, b);
  fake::fail_device("fake0");
  settle();
  EXPECT_EQ(contact.error, FI_EIO);
  EXPECT_MENTIONS(refusal([&] { a.connect(b); }, FI_EIO), "the adapter failed");
}

/// Station checks order and the contract. This adds that each channel ends or delivers, that can_reconnect is
/// honest, and that all comes back.
TEST_F(VerbsFailure, RandomTrafficOutagesAndClosesKeepEveryPromise) {
  for (std::uint64_t seed = 1; seed <= 30; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const LockedMemoryLimit limit(seed % 3 == 0 ? 64 * KiB : 512 * KiB);
    use_device([&](fake::DeviceSpec& device) { device.old_rxe = seed % 2 == 0; });
    const std::array ends{&add(2s), &add(2s)};
    const std::size_t receives = fake::counters().shared_receives;
    Buffer memory(64);
    const auto region =
        ends[0]->enroll(memory, {.remote_read = true, .remote_write = true}, Purpose::application);
    std::deque<Transfer> transfers;
    fake::set_delayed(true);
    fake::filter_datagrams([&](auto) { return static_cast<unsigned>((random() % 8 + 5) / 6); });

    for (int turn = 0; turn < 1500; ++turn) {
      const std::size_t side = random() % 2;
      Station& station = *ends[side];
      const auto open =
          std::find_if(station.contacts.rbegin(), station.contacts.rend(),
                       [](const Contact& contact) { return !contact.closed() && !contact.given_up; });
      const std::uint64_t action = random() % 200;
      if (open == station.contacts.rend()) {
        if (action < 20) station.connect(*ends[1 - side]);
      } else if (action < 40) {
        static_cast<void>(open->send(random() % 190));
      } else if (action < 50) {
        RemoteSpot spot = region->remote;
        if (action == 40) ++spot.key;
        const auto kind = static_cast<Transfer::Kind>(random() % 3);
        static_cast<void>(open->start(
            transfers.emplace_back(transfer_of(kind, Purpose::application, memory, nullptr, spot))));
      } else if (action == 50 && random() % 2 == 0) {
        open->given_up = true;
        open->channel->close();
      }
      if (action >= 180) fake::cut_off(station.node, action == 180 && random() % 2 == 0);
      if (random() % 3 == 0) station.link->poll();
      if (random() % 4 == 0) control.advance(random() % 30 * 1ms);
      fake::step(random());
    }

    for (const Station* const station : ends) fake::cut_off(station->node, false);
    fake::filter_datagrams(nullptr);
    fake::set_delayed(false);
    pass(5s);
    for (const std::size_t side : {0, 1}) {
      const std::deque<Contact>& others = ends[1 - side]->contacts;
      for (Contact& contact : ends[side]->contacts) {
        EXPECT_EQ(contact.transfers, 0U);
        if (contact.sent == 0 || (contact.closed() && !contact.can_reconnect)) continue;
        EXPECT_TRUE(std::any_of(others.begin(), others.end(), [&](const Contact& other) {
          return other.received == contact.sent || other.given_up;
        })) << contact.cause;
      }
    }
    for (Station* const station : ends) {
      for (Contact& contact : station->contacts) {
        if (!contact.closed()) contact.channel->close();
      }
    }
    pass(1s);
    EXPECT_EQ(fake::counters().live_reliable_pairs, 0U);
    EXPECT_GT(fake::counters().shared_receives, receives * 7 / 8) << "all but a batch are posted";
    for (Station* const station : ends) EXPECT_TRUE(station->link->drained());
  }
}

}  // namespace
}  // namespace weft::verbs::test
