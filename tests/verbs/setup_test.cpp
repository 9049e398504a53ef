// Setting connections up, over a network that loses, repeats and reorders letters.
#include <cstdlib>
#include <thread>

#include "base/control_thread.hpp"
#include "fixture.hpp"

namespace weft::verbs::test {
namespace {

using VerbsSetUp = VerbsLink;

TEST_F(VerbsSetUp, FirstFramesArriveThoughNeitherEndIsEverCalledAgain) {
  Station& a = add();
  Station& b = add();
  Contact& to_b = a.connect(b);
  ASSERT_TRUE(to_b.send(8) && to_b.send(kBuffered) && to_b.send(0));
  control.advance(2ms);
  EXPECT_EQ(fake::counters().work_requests, 3U);
  a.kill();
  b.poll();
  ASSERT_EQ(b.contacts.size(), 1U);
  EXPECT_EQ(b.latest().peer, a.address);
  EXPECT_EQ(b.latest().received, 3U);
}

TEST_F(VerbsSetUp, CallsThatCrossShareOneQueuePairInAnyOrderOfEvents) {
  for (std::uint64_t seed = 1; seed <= 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const LockedMemoryLimit limit(512 * KiB);
    use_device([](fake::DeviceSpec&) {});
    const std::array ends{&add(), &add()};
    fake::set_delayed(true);
    fake::filter_datagrams([&](auto) { return static_cast<unsigned>(random() % 3); });
    for (int turn = 0; turn < 120; ++turn) {
      const std::size_t side = random() % 2;
      Station& station = *ends[side];
      if (station.contacts.empty()) {
        if (random() % 3 == 0) station.connect(*ends[1 - side]);
      } else if (random() % 2 == 0) {
        static_cast<void>(station.latest().send(random() % 2 * kBuffered));
      }
      if (random() % 4 == 0) station.link->poll();
      if (random() % 3 == 0) control.advance(random() % 40 * 1ms);
      fake::step(random());
    }
    fake::filter_datagrams(nullptr);
    fake::set_delayed(false);
    control.advance(3s);
    settle();
    EXPECT_EQ(fake::counters().live_reliable_pairs, 2U);
    for (const std::size_t side : {0, 1}) {
      ASSERT_EQ(ends[side]->contacts.size(), 1U);
      EXPECT_TRUE(ends[side]->latest().ready && !ends[side]->latest().closed());
      EXPECT_EQ(ends[side]->latest().received, ends[1 - side]->latest().sent);
    }
  }
}

TEST_F(VerbsSetUp, AllToAllSucceedsWhileHalfOfTheLettersAreLost) {
  constexpr std::size_t kRanks = 16;
  const LockedMemoryLimit limit(512 * KiB);
  std::mt19937_64 random(1);
  fake::filter_datagrams([&](auto) { return static_cast<unsigned>(random() % 2); });
  for (std::size_t rank = 0; rank < kRanks; ++rank) add();
  for (Station& from : stations) {
    for (const Station& to : stations) {
      if (&from == &to) continue;
      ASSERT_TRUE(from.connect(to).send());
    }
  }
  pass(kTimeout);
  EXPECT_EQ(fake::counters().live_reliable_pairs, kRanks * (kRanks - 1));
  for (const Station& station : stations) {
    for (const Contact& contact : station.contacts) EXPECT_EQ(contact.received, 1U) << contact.cause;
  }
}

/// It sends no frames, because the double takes too long over thousands that wait for a receive buffer.
TEST_F(VerbsSetUp, ManyRanksAllConnectAtOnceThoughLettersAreLost) {
  const char* const asked = std::getenv("WEFT_TEST_RANKS");
  const std::size_t ranks = asked != nullptr ? std::stoul(asked) : 48;
  const LockedMemoryLimit limit(512 * KiB);
  std::mt19937_64 random(1);
  fake::filter_datagrams([&](auto) { return random() % 10 != 0 ? 1U : 0U; });
  for (std::size_t rank = 0; rank < ranks; ++rank) add(0ms);
  for (Station& from : stations) {
    for (const Station& to : stations) {
      if (&from != &to) from.connect(to);
    }
  }
  pass(20s);
  const std::size_t ends = ranks * (ranks - 1);
  EXPECT_EQ(fake::counters().live_reliable_pairs, ends);
  EXPECT_LT(fake::counters().datagrams, 5 * ends);
  for (const Station& station : stations) {
    for (const Contact& contact : station.contacts)
      ASSERT_TRUE(contact.ready && !contact.closed()) << contact.cause;
  }
}

TEST_F(VerbsSetUp, RequestsArePacedAndSilentPeersDoNotHoldOthersUp) {
  Station& a = add();
  Station& b = add();
  const Puppets silent(control);
  for (EndpointId id = 1; id <= 500; ++id) a.connect(silent.address(id));
  const Contact& to_b = a.connect(b);
  control.advance(4ms);
  EXPECT_GT(fake::counters().datagrams, 0U);
  EXPECT_LE(fake::counters().datagrams, 100U);
  pass(100ms);
  EXPECT_TRUE(to_b.ready);
}

TEST_F(VerbsSetUp, UnansweredCallFailsOnTimeAndDoesNotSpoilTheNext) {
  Station& a = add();
  Station& b = add();
  fake::cut_off(b.node);
  const Contact& first = a.connect(b);
  pass(kTimeout - 100ms);
  EXPECT_FALSE(first.closed());
  pass(200ms);
  EXPECT_EQ(first.error, FI_ETIMEDOUT);
  EXPECT_MENTIONS(first.cause, "fake0 port 1");
  EXPECT_TRUE(first.can_reconnect);

  ASSERT_TRUE(a.connect(b).send());
  pass(kTimeout + 100ms);
  EXPECT_TRUE(a.latest().closed());
  EXPECT_FALSE(a.latest().can_reconnect) << "a frame was lost";

  ASSERT_TRUE(a.connect(b).send());
  pass(kTimeout / 2);
  fake::cut_off(b.node, false);
  pass(2s);
  ASSERT_EQ(b.contacts.size(), 1U);
  EXPECT_EQ(b.latest().received, 1U);
}

TEST_F(VerbsSetUp, WithNoTimeoutACallWaitsForEver) {
  Station& a = add(0ms);
  Station& b = add();
  fake::cut_off(b.node);
  const Contact& contact = a.connect(b);
  pass(20min);
  fake::cut_off(b.node, false);
  pass(2s);
  EXPECT_TRUE(contact.ready && !contact.closed());
}

TEST_F(VerbsSetUp, SuccessorWithTheSameNumbersNeverGetsItsPredecessorsFrames) {
  Station& a = add();
  Station& old = add();
  Contact& to_old = join(a, old);
  old.kill();
  Station& successor = add();
  ASSERT_EQ(Route::of(successor.address), Route::of(old.address));
  Contact& from_successor = join(successor, a);

  ASSERT_TRUE(to_old.send());
  settle();
  EXPECT_EQ(to_old.error, FI_ETIMEDOUT);
  Contact& again = a.connect(old);
  ASSERT_TRUE(again.send());
  pass(2ms);
  EXPECT_EQ(again.error, FI_ECONNREFUSED);
  EXPECT_EQ(successor.contacts.size(), 1U);
  EXPECT_EQ(from_successor.received, 0U);
  EXPECT_FALSE(from_successor.closed());
}

TEST_F(VerbsSetUp, CallsToAndFromASuccessorCrossThoseToItsPredecessorInAnyOrder) {
  for (std::uint64_t seed = 1; seed <= 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const LockedMemoryLimit limit(512 * KiB);
    use_device([](fake::DeviceSpec&) {});
    Station& a = add(2s);
    Station& old = add(2s);
    const auto shuffle = [&](std::uint64_t turns) {
      for (; turns != 0; --turns) {
        if (random() % 3 == 0) control.advance(random() % 20 * 1ms);
        fake::step(random());
      }
    };
    fake::set_delayed(true);
    fake::filter_datagrams([&](auto) { return static_cast<unsigned>(random() % 3); });
    Contact& to_old = a.connect(old);
    ASSERT_TRUE(to_old.send(kBuffered) && old.connect(a).send(kBuffered));
    shuffle(random() % 20);
    old.kill();

    Station& successor = add(2s);
    ASSERT_EQ(Route::of(successor.address), Route::of(old.address));
    Contact& to_successor = a.connect(successor);
    Contact& from_successor = successor.connect(a);
    ASSERT_TRUE(to_successor.send() && from_successor.send());
    shuffle(40);
    fake::filter_datagrams(nullptr);
    fake::set_delayed(false);
    pass(5s);
    EXPECT_TRUE(to_old.closed());
    EXPECT_EQ(successor.contacts.size(), 1U);
    for (const Contact* contact : {&to_successor, &from_successor}) {
      EXPECT_FALSE(contact->closed()) << contact->cause;
      EXPECT_EQ(contact->received, 1U);
    }
  }
}

TEST_F(VerbsSetUp, CallerWithAWrongIdGetsNoQueuePairAndDoesNotLearnTheRightOne) {
  Station& a = add();
  Puppets stranger(control);
  std::vector<Letter> answers;
  stranger.on_letter = [&](const Letter& letter) { answers.push_back(letter); };
  Letter request = stranger.letter(Letter::Kind::request, 7, a);
  request.to = 12345;
  stranger.send(a, request);
  settle();
  EXPECT_EQ(fake::counters().live_reliable_pairs, 0U);
  ASSERT_EQ(answers.size(), 1U);
  EXPECT_EQ(answers[0].kind, Letter::Kind::absent);
  EXPECT_EQ(answers[0].from, Address{.id = 12345});
}

TEST_F(VerbsSetUp, CallerThatVanishesHalfWayLeavesNothingBehind) {
  Station& a = add();
  Puppets caller(control);
  caller.send(a, caller.letter(Letter::Kind::request, 7, a));
  settle();
  EXPECT_EQ(fake::counters().live_reliable_pairs, 1U);
  pass(kTimeout + 1s);
  EXPECT_EQ(fake::counters().live_reliable_pairs, 0U);
  EXPECT_TRUE(a.contacts.empty());
}

TEST_F(VerbsSetUp, FailureOfAnyCallEndsInSuccessOrANamedError) {
  for (const fake::Call call :
       {fake::Call::create_qp, fake::Call::modify_qp, fake::Call::create_ah, fake::Call::post_send}) {
    for (std::size_t skip = 0; skip < 6; ++skip) {
      SCOPED_TRACE(testing::Message() << "call " << static_cast<int>(call) << " after " << skip);
      use_device([](fake::DeviceSpec&) {});
      Station& a = add();
      Station& b = add();
      fake::fail_calls(call, ENOMEM, 1, skip);
      Contact& contact = a.connect(b);
      ASSERT_TRUE(contact.send());
      pass(1s);
      if (contact.closed()) {
        EXPECT_FALSE(contact.can_reconnect);
        EXPECT_EQ(fake::counters().live_reliable_pairs, 0U);
        send_all(join(a, b), 1, 8);
      }
      ASSERT_FALSE(b.contacts.empty());
      EXPECT_EQ(b.latest().received, 1U);
    }
  }
}

TEST_F(VerbsSetUp, FailureOfAnyCallWhileOpeningLeavesNothingOpen) {
  for (const fake::Call call :
       {fake::Call::open_device, fake::Call::alloc_pd, fake::Call::reg_mr, fake::Call::create_comp_channel,
        fake::Call::create_cq, fake::Call::create_srq, fake::Call::create_qp, fake::Call::modify_qp}) {
    std::size_t refusals = 0;
    for (; stations.empty(); ++refusals) {
      fake::fail_calls(call, EIO, SIZE_MAX, refusals);
      try {
        add();
      } catch (const Error& error) {
        EXPECT_MENTIONS(error.what(), "fake0");
        EXPECT_EQ(fake::counters().live_objects, 0U);
      }
    }
    EXPECT_GT(refusals, 1U);
    use_device([](fake::DeviceSpec&) {});
  }
}

TEST_F(VerbsSetUp, ThreadsThatSleepBetweenPollsConnectAndTalkOnTheRealControlThread) {
  constexpr std::size_t kRanks = 4;
  constexpr std::size_t kFrames = 300;
  const std::shared_ptr<Control> real = control_thread();
  for (int round = 0; round < 10; ++round) {
    std::list<Station> ranks;
    for (std::size_t rank = 0; rank < kRanks; ++rank) ranks.emplace_back(*real, 320ms * 32);
    const auto talk = [&](Station& self) {
      for (const Station& other : ranks) {
        if (&other != &self) self.connect(other.address);
      }
      for (;;) {
        self.poll();
        bool done = true;
        for (Contact& contact : self.contacts) {
          ASSERT_FALSE(contact.closed()) << contact.cause;
          while (contact.sent < kFrames && contact.send(contact.sent % 3 * 100)) continue;
          done = done && contact.sent == kFrames && contact.received == kFrames;
        }
        if (done) return;
        ASSERT_TRUE(!self.link->arm() || readable(self.link->wait_descriptor(), 30s));
      }
    };
    std::vector<std::jthread> threads;
    for (Station& rank : ranks) threads.emplace_back(talk, std::ref(rank));
  }
}

}  // namespace
}  // namespace weft::verbs::test
