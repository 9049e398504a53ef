// How channels begin and end.
#include <sys/resource.h>
#include <sys/stat.h>

#include <map>
#include <random>

#include "fixture.hpp"

namespace weft::shm::test {
namespace {

using Channels = TwoStations;

TEST_F(Channels, FramesSentBeforeTheAnswerArriveThoughTheSenderNeverCallsAgain) {
  const Contact& near = a.connect(b.address);
  ASSERT_TRUE(near.send(make_frame(kLargest, 0)));
  control.run();
  b.poll();
  ASSERT_TRUE(b.link->arm());
  ASSERT_TRUE(near.send(make_frame(kLargest, 1)));
  EXPECT_TRUE(b.woken());
  b.poll();
  EXPECT_EQ(b.calls, "aff");
  EXPECT_EQ(b.contacts[0].peer, a.address);
  EXPECT_TRUE(b.contacts[0].got(2, kLargest));
}

TEST_F(Channels, AFrameSentWhileTheAnswerIsOnItsWayRingsTheBellWhenThatComes) {
  Puppet puppet(a);
  const Contact& near = a.connect(puppet.address);
  puppet.pick_up();
  ASSERT_TRUE(puppet.hear());
  const Doorbell doorbell(puppet.segment.data());
  doorbell.arm(1);
  ASSERT_TRUE(near.send(make_frame(kSmall, 0)));
  puppet.say(puppet.hello(), puppet.segment.file().get());
  control.run();
  EXPECT_TRUE(doorbell.rung());
  EXPECT_TRUE(readable(puppet.wake_socket.descriptor()));
}

TEST_F(Channels, FramesOutliveTheirSender) {
  const std::size_t count = a.connect(b.address).fill(kLargest);
  EXPECT_TRUE(a.link->drained());
  a.link.reset();
  control.run();
  b.poll();
  EXPECT_EQ(b.calls, 'a' + std::string(count, 'f') + 'c');
  EXPECT_TRUE(b.contacts[0].got(count, kLargest));
  EXPECT_FALSE(b.contacts[0].can_reconnect);
}

TEST_F(Channels, NotDrainedUntilTheHelloHasLeft) {
  Puppet puppet(a);
  puppet.dial();
  control.run();
  // Fill the socket, which the puppet does not read, with hellos to other endpoints of its process.
  Address other = puppet.address;
  for (int count = 0; a.link->drained(); ++count) {
    ASSERT_LT(count, 10'000);
    ++other.id;
    ASSERT_TRUE(a.connect(other).send(make_frame(kSmall, 0)));
  }
  while (puppet.hear()) continue;
  control.advance(kLongestRetry);
  EXPECT_TRUE(a.link->drained());
  EXPECT_EQ(puppet.hear().value().to, other.id);
}

TEST_F(Channels, ConnectingAtOnceMakesOneChannel) {
  for (const bool first_hello_has_come : {false, true}) {
    Station one(control);
    Station other(control);
    Contact& near = one.connect(other.address);
    if (first_hello_has_come) control.run();
    Contact& far = other.connect(one.address);
    ASSERT_TRUE(near.send(make_frame(kSmall, 0)) && far.send(make_frame(kLargest, 0)));
    settle(one, other);
    EXPECT_EQ(one.calls, "rf");
    EXPECT_EQ(other.calls, "rf");
    EXPECT_TRUE(near.got(1, kLargest) && far.got(1, kSmall));
  }
}

TEST_F(Channels, AReconnectionComesAfterTheOldChannelsEnd) {
  for (const bool poll_between : {true, false}) {
    Station from(control);
    Station to(control);
    const Ends ends = join(from, to);
    ASSERT_TRUE(ends.near.send(make_frame(kSmall, 0)));
    ends.near.channel->close();
    if (poll_between) from.poll();
    ASSERT_TRUE(from.connect(to.address).send(make_frame(kLargest, 0)));
    control.run();
    to.poll();
    EXPECT_EQ(to.calls, "afcaf");
    EXPECT_TRUE(ends.far.got(1, kSmall) && to.contacts[1].got(1, kLargest));
    EXPECT_TRUE(ends.far.can_reconnect) << "it had sent nothing";
  }
}

TEST_F(Channels, RandomConnectsAndClosesNeverMixChannelsUp) {
  for (unsigned seed = 1; seed <= 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::array<Station, 2> stations{Station(control), Station(control)};
    // Each frame's seed is its number within its channel, so a recycled ring or chunk would show.
    std::map<const Contact*, std::size_t> sent;
    const auto open_contact = [](Station& station) {
      return station.contacts.empty() || !station.contacts.back().channel ? nullptr
                                                                          : &station.contacts.back();
    };
    for (int step = 0; step < 150; ++step) {
      const std::size_t side = random() % 2;
      Contact* const contact = open_contact(stations[side]);
      const unsigned action = random() % 8;
      if (action < 2) {
        control.run();
      } else if (action < 4) {
        stations[side].poll();
      } else if (contact == nullptr) {
        stations[side].connect(stations[1 - side].address);
      } else if (action == 4) {
        contact->channel->close();
      } else if (contact->send(make_frame(2000, sent[contact]))) {
        ++sent[contact];
      }
    }
    settle(stations[0], stations[1]);
    for (const Station& station : stations) {
      for (const Contact& contact : station.contacts) EXPECT_TRUE(contact.got(contact.frames.size(), 2000));
    }
    Contact* const near = open_contact(stations[0]);
    Contact* const far = open_contact(stations[1]);
    ASSERT_EQ(near == nullptr, far == nullptr);
    if (near != nullptr) {
      EXPECT_EQ(near->frames.size(), sent[far]);
      EXPECT_EQ(far->frames.size(), sent[near]);
    }
  }
}

TEST_F(Channels, RingsOfClosedChannelsAreFreedAndUsedAgain) {
  Puppet puppet(a);
  a.connect(puppet.address);
  puppet.pick_up();
  const Descriptor segment = peek_message(puppet.socket).attachment;
  const auto status = [&] {
    struct stat result {};
    fstat(segment.get(), &result);
    return std::pair(result.st_size, result.st_blocks);
  };
  const auto use_a_channel = [&] {
    const Ends ends = join(a, b);
    ends.near.fill(kSmall);
    ends.far.channel->close();
    settle(a, b);
  };
  use_a_channel();
  const auto before = status();
  for (int turn = 0; turn < 20; ++turn) use_a_channel();
  EXPECT_EQ(status(), before);
}

TEST_F(Channels, AnotherHostIsRefusedAtOnce) {
  Address elsewhere = b.address;
  elsewhere.local[0] ^= std::byte{1};
  EXPECT_THROW(a.connect(elsewhere), Error);
}

TEST_F(Channels, AnUnknownEndpointOrProcessIsAClosure) {
  Address no_endpoint = b.address;
  ++no_endpoint.id;
  Address no_process = b.address;
  no_process.local[8] ^= std::byte{1};
  for (const Address& address : {no_endpoint, no_process}) {
    const Contact& contact = a.connect(address);
    settle(a, b);
    EXPECT_EQ(contact.error, FI_ECONNRESET) << contact.cause;
    EXPECT_FALSE(contact.ready || contact.can_reconnect);
  }
  EXPECT_EQ(b.calls, "");
}

TEST_F(Channels, AnUnansweredSetUpFailsAfterThePeerTimeoutUnlessThatIsZero) {
  Station patient(control, 0ms);
  const Puppet puppet(a);
  const Contact& first = a.connect(puppet.address);
  const Contact& endless = patient.connect(puppet.address);
  control.advance(30s);
  const Puppet another(a);
  const Contact& second = a.connect(another.address);
  control.advance(29s);
  EXPECT_TRUE(a.link->arm());
  control.advance(1s);
  EXPECT_TRUE(a.woken());
  a.poll();
  EXPECT_EQ(first.error, FI_ETIMEDOUT);
  EXPECT_EQ(second.error, 0);
  control.advance(30s);
  settle(a, patient);
  EXPECT_EQ(second.error, FI_ETIMEDOUT);
  EXPECT_EQ(endless.error, 0);
}

TEST_F(Channels, ASilentPeerLivesAndADeadOneIsReportedAfterItsFrames) {
  Puppet puppet(a);
  const Contact& contact = puppet.connect(control);
  control.advance(1h);
  a.poll();
  EXPECT_EQ(a.calls, "a");
  EXPECT_FALSE(control.has_pending_timer());

  for (unsigned count = 0; count < 3 * kBatch; ++count) puppet.write(kWord);
  puppet.die();
  control.advance(kLongestRetry);
  a.link->poll();
  EXPECT_EQ(a.calls, 'a' + std::string(3 * kBatch, 'f') + 'c');
  EXPECT_EQ(contact.error, FI_ECONNRESET);
}

TEST_F(Channels, AHangUpAloneIsNoDeath) {
  Puppet puppet(a);
  const Contact& contact = puppet.connect(control);
  puppet.socket = {};
  control.advance(1s);
  a.poll();
  EXPECT_EQ(contact.error, 0);
  puppet.die();
  control.advance(kLongestRetry);
  a.poll();
  EXPECT_EQ(contact.error, FI_ECONNRESET);
}

TEST_F(Channels, AFileSizeLimitIsAnErrorAndNotASignal) {
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit tight{ring_offset(0), before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tight);
  EXPECT_THROW(a.connect(b.address), Error);
  setrlimit(RLIMIT_FSIZE, &before);

  // With the limit at the other end, the peer refuses, and a later attempt works.
  const Contact& refused = a.connect(b.address);
  setrlimit(RLIMIT_FSIZE, &tight);
  settle(a, b);
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_EQ(refused.error, FI_ECONNREFUSED);
  EXPECT_TRUE(join(a, b).far.accepted);
}

TEST_F(Channels, MoreChannelsThanBellsAllWork) {
  // Endpoints of a process that is gone keep their slots until b polls.
  Puppet puppet(b);
  puppet.die();
  Station c(control);
  const Ends first = join(a, b);
  Address other = puppet.address;
  for (std::size_t count = 1; count < kBells; ++count, ++other.id) b.connect(other);
  const Ends aliased = join(c, b);
  ASSERT_TRUE(first.near.send(make_frame(kSmall, 0)) && aliased.near.send(make_frame(kLargest, 0)));
  b.link->poll();
  EXPECT_TRUE(first.far.got(1, kSmall) && aliased.far.got(1, kLargest));
}

}  // namespace
}  // namespace weft::shm::test
