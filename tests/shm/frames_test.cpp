// Frames through rings and the pool.
#include <cstring>
#include <random>

#include "fixture.hpp"

namespace weft::shm::test {
namespace {

using Frames = TwoStations;

/// Makes each word that will begin a ring line look like the link word of the next lap.
void forge_link_words(Frame& frame, Position entry) {
  for (std::size_t offset = kLine - kWord; offset < frame.size(); offset += kLine) {
    const std::uint64_t forged = link_word(entry + kWord + offset + kRingBytes, kWord);
    std::memcpy(&frame[offset], &forged, std::min(kWord, frame.size() - offset));
  }
}

TEST_F(Frames, EveryHeadAndShortBodyArrivesWhole) {
  const Ends ends = join(a, b);
  for (std::size_t head_words = 1; head_words <= kMaxHeadWords; ++head_words) {
    for (const std::size_t first : {std::size_t{0}, kMaxRingBody - 70, kMaxPoolBody - 140}) {
      for (std::size_t body = first; body <= first + 140; body += first > kMaxRingBody ? 20 : 1) {
        const Frame frame = make_frame(head_words * kWord + body, body);
        ASSERT_TRUE(ends.near.send(frame, head_words));
        b.poll();
        ASSERT_TRUE(std::exchange(ends.far.frames, {}) == std::deque{frame}) << head_words << ", " << body;
      }
    }
  }
}

TEST_F(Frames, RandomTrafficWithForgedLinkWordsMatchesAQueue) {
  for (unsigned seed = 1; seed <= 12; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    Station from(control);
    const Ends ends = join(from, b);
    std::deque<Frame> model;
    Position position = 0;
    // Long runs of one kind, so that whole laps pass with and without frames of several lines.
    for (int run = 0; run < 20; ++run) {
      const std::size_t most =
          std::array<std::size_t, 5>{0, 24, 200, kMaxRingBody, kMaxPoolBody}[random() % 5];
      const std::size_t poll_one_in = std::array{1, 3, 500}[random() % 3];
      for (std::size_t left = random() % (most > kMaxRingBody ? 40 : 600); left != 0; --left) {
        const std::size_t head_words = 1 + random() % (most < 200 ? 4 : kMaxHeadWords);
        const std::size_t body = random() % (most + 1);
        Frame frame = make_frame(head_words * kWord + body, random());
        forge_link_words(frame, position);
        if (body >= kLeastStreamedBody) {  // a frame from the peer keeps it out of the pool
          ASSERT_TRUE(ends.far.send(make_frame(kSmall, 0)));
          from.poll();
        }
        if (!ends.near.send(frame, head_words)) {
          b.poll();
          ASSERT_TRUE(ends.near.send(frame, head_words)) << "an emptied channel is full";
        }
        position = position_after(position, body > kMaxRingBody ? kWord : frame.size());
        model.push_back(std::move(frame));
        if (random() % poll_one_in == 0) b.link->poll();
      }
      b.poll();
      ASSERT_TRUE(std::exchange(ends.far.frames, {}) == std::exchange(model, {})) << "run " << run;
    }
  }
}

TEST_F(Frames, AFullRingStillTakesRepliesWhereverItFilledUp) {
  const Ends ends = join(a, b);
  for (std::size_t turn = 0; turn < 300; ++turn) {
    std::size_t count = ends.near.fill(turn % 3 == 0 ? kSmall : kWord + turn * 7 % kMaxRingBody);
    count += ends.near.fill(kSmall);
    std::size_t replies = 0;
    while (ends.near.send(make_frame(kSmall, 0), 3, Urgency::reply)) ++replies;
    ASSERT_GE(replies, kReplyLines) << turn;
    b.poll();
    ASSERT_EQ(std::exchange(ends.far.frames, {}).size(), count + replies);
  }
}

TEST_F(Frames, OnePollTakesABoundedBatchFromEachPeer) {
  Station c(control);
  const Ends busy = join(a, b);
  const Ends quiet = join(c, b);
  for (int turn = 0; turn < 2; ++turn) {  // cold, and then hot
    const std::size_t count = busy.near.fill(kSmall);
    ASSERT_TRUE(quiet.near.send(make_frame(kSmall, 0)));
    b.link->poll();
    EXPECT_EQ(busy.far.frames.size(), kBatch);
    EXPECT_EQ(std::exchange(quiet.far.frames, {}).size(), 1U);
    b.poll();
    EXPECT_TRUE(busy.far.got(count, kSmall));
    busy.far.frames.clear();
  }
}

TEST_F(Frames, ManyBusyPeersAreAllServedInTurn) {
  std::deque<Station> senders;
  for (unsigned index = 0; index < kHotRings + 2 * kColdRingsPerPoll; ++index) {
    join(senders.emplace_back(control), b);
  }
  for (int turn = 0; turn < 3; ++turn) {
    for (Station& sender : senders) sender.contacts[0].fill(kSmall);
    b.link->poll();
  }
  for (const Contact& contact : b.contacts) EXPECT_GE(contact.frames.size(), kBatch);
}

TEST_F(Frames, TheHostMayAnswerAndCloseInsideOnFrame) {
  const Ends ends = join(a, b);
  b.on_each_frame = [](Contact& contact) {
    EXPECT_TRUE(contact.send(contact.frames.back()));
    if (contact.frames.size() == 3) contact.channel->close();
  };
  ends.near.fill(kSmall);
  settle(a, b);
  EXPECT_EQ(b.calls, "afffc");
  EXPECT_EQ(a.calls, "rfffc");
  EXPECT_TRUE(ends.near.got(3, kSmall));
  EXPECT_FALSE(ends.near.can_reconnect) << "frames were lost";
}

TEST_F(Frames, RandomTrafficBothWaysMatchesTwoQueues) {
  for (unsigned seed = 1; seed <= 6; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    Station from(control);
    const Ends ends = join(from, b);
    const std::array<Contact*, 2> contacts{&ends.near, &ends.far};
    const std::array<Station*, 2> stations{&from, &b};
    std::array<std::deque<Frame>, 2> sent;
    for (int run = 0; run < 150; ++run) {
      const std::size_t side = random() % 2;
      const std::size_t most = std::array<std::size_t, 3>{300, 3000, kMaxShuttleBody + 2000}[random() % 3];
      for (std::size_t left = random() % 24; left != 0; --left) {
        const std::size_t head_words = 1 + random() % kMaxHeadWords;
        const std::size_t body = random() % 8 == 0 ? kMaxShuttleBody : random() % most;
        Frame frame = make_frame(head_words * kWord + body, random());
        if (contacts[side]->send(frame, head_words)) sent[side].push_back(std::move(frame));
      }
      stations[random() % 2]->link->poll();
    }
    settle(from, b);
    for (const std::size_t side : {0, 1}) ASSERT_TRUE(contacts[1 - side]->frames == sent[side]);
  }
}

TEST_F(Frames, OnlySomeChannelsTakeMemoryForShuttles) {
  constexpr std::size_t kFrame = kWord + kMaxShuttleBody;
  constexpr std::size_t kPoolTakes = kChunksPerChannel * (kMaxPoolBody / kMaxShuttleBody);
  std::deque<Station> peers;
  // How many frames a's channel to a new peer holds, beyond those in the pool.
  const auto shuttles_of_next = [&] {
    const Ends ends = join(a, peers.emplace_back(control));
    for (std::size_t turn = 0; turn < kLongFramesToLaunch; ++turn) {
      EXPECT_TRUE(ends.far.send(make_frame(kFrame, 0)));
      a.poll();
    }
    const std::size_t count = ends.near.fill(kFrame);
    peers.back().poll();
    EXPECT_TRUE(ends.far.got(count, kFrame));
    return count - kPoolTakes;
  };
  for (std::size_t index = 0; index < kShuttleChannels; ++index) ASSERT_EQ(shuttles_of_next(), kShuttles);
  EXPECT_EQ(shuttles_of_next(), 0U);
  peers.pop_front();
  settle(a, b);
  EXPECT_EQ(shuttles_of_next(), kShuttles);
}

TEST_F(Frames, StreamsOfShortBodiesLeavePoolForLongOnes) {
  std::deque<Station> idlers;
  for (std::size_t index = 0; index < kPoolChunks / kChunksPerChannel; ++index) {
    join(a, idlers.emplace_back(control)).near.fill(kWord + kMaxRingBody);
  }
  EXPECT_EQ(join(a, b).near.fill(kLargest), kChunksPerChannel);
}

class DryPool : public TwoStations {
 protected:
  /// Peers that do not poll take all of a's pool.
  void SetUp() override {
    for (std::size_t index = 0; index < kPoolChunks / kChunksPerChannel; ++index) {
      join(a, hogs.emplace_back(control));
    }
    for (const Contact& contact : a.contacts) ASSERT_EQ(contact.fill(kLargest), kChunksPerChannel);
    near = &join(a, b).near;
    ASSERT_FALSE(near->send(make_frame(kLargest, 0)));
    ASSERT_EQ(near->channel->max_body, kMaxRingBody);
  }

  bool regains_max_body() {
    EXPECT_TRUE(near->send(make_frame(kWord + kMaxRingBody, 0)));
    return near->channel->max_body == kMaxPoolBody;
  }

  std::deque<Station> hogs;
  Contact* near = nullptr;
};

TEST_F(DryPool, OtherPeersGoOnThroughTheRingAtOnce) {
  EXPECT_FALSE(a.link->arm()) << "a sender that slept now would never try smaller frames";
  const std::size_t count = near->fill(kWord + kMaxRingBody);
  b.poll();
  EXPECT_GE(count, kRingBytes / kMaxRingBody / 2);
  EXPECT_TRUE(b.contacts[0].got(count, kWord + kMaxRingBody));
  EXPECT_FALSE(regains_max_body());
}

TEST_F(DryPool, ChunksReturnWhenAPeerReadsThem) {
  hogs[3].poll();
  EXPECT_TRUE(regains_max_body());
  EXPECT_EQ(near->fill(kLargest), kChunksPerChannel);
  for (Station& hog : hogs) {
    hog.poll();
    EXPECT_TRUE(hog.contacts[0].got(kChunksPerChannel, kLargest));
  }
}

TEST_F(DryPool, ChunksReturnWhenAPeerIsGone) {
  hogs.pop_back();
  settle(a, b);
  EXPECT_TRUE(regains_max_body());
  EXPECT_EQ(near->fill(kLargest), kChunksPerChannel);
}

TEST_F(DryPool, ChunksOfAClosedChannelStayIntactUntilThePeerLetsGo) {
  a.contacts[0].channel->close();
  settle(a, b);
  EXPECT_FALSE(regains_max_body());
  settle(a, hogs[0]);
  EXPECT_TRUE(hogs[0].contacts[0].got(kChunksPerChannel, kLargest));
  EXPECT_TRUE(regains_max_body());
}

}  // namespace
}  // namespace weft::shm::test
