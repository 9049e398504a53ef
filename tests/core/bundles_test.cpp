// Bursts of frames, which share messages over TCP.
#include <gtest/gtest.h>

#include "impostor.hpp"
#include "site.hpp"

namespace weft::test {
namespace {

class TcpBundles : public testing::Test {
 protected:
  static constexpr std::size_t kBurst = 50;

  /// Sizes vary, so that padding does.
  void send_burst() {
    for (std::size_t number = 0; number < kBurst; ++number) ASSERT_TRUE(Site::offer(channel, number, number));
  }
  void expect_frames(std::size_t count) {
    ASSERT_EQ(b.frames.size(), count);
    for (std::size_t number = 0; number < count; ++number) {
      EXPECT_BYTES(b.frames[number], Site::numbered_frame(number, number));
    }
  }

  Site a;
  Site b;
  Channel& channel = a.reach(b.address);
};

TEST_F(TcpBundles, ArriveThoughTheSenderNeverCallsAgain) {
  a.paused = true;
  send_burst();
  Site::run_until([&] { return b.frames.size() >= kBurst; });
  expect_frames(kBurst);
}

TEST_F(TcpBundles, LeaveBeforeTheirChannelCloses) {
  send_burst();
  channel.close();
  Site::run_until([&] { return !b.endings.empty(); });
  expect_frames(kBurst);
}

TEST_F(TcpBundles, AreNotOvertakenByAReplyOrALargeFrame) {
  for (std::uint64_t number = 0; number < kBurst; ++number) {
    if (number % 10 == 7) {
      ASSERT_TRUE(channel.send({&number, 1}, {}, Urgency::reply));
    } else {
      Site::send(channel, number, number % 10 == 9 ? channel.max_body : 8);
    }
  }
  Site::run_until([&] { return b.frames.size() == kBurst; });
  for (std::size_t number = 0; number < kBurst; ++number) {
    EXPECT_BYTES(View(b.frames[number]).first(8), Site::numbered_frame(number, 0));
  }
}

TEST_F(TcpBundles, StopAtTheFrameThatClosesTheChannel) {
  b.close_at_frame = kBurst - 1;
  send_burst();
  Site::run_until([&] { return !a.endings.empty() && !b.endings.empty(); });
  expect_frames(kBurst - 1);
  EXPECT_FALSE(a.endings[0].can_reconnect);
}

TEST_F(TcpBundles, HoldNoMoreBytesThanTheWindow) {
  constexpr std::size_t kBody = 1000;
  b.paused = true;
  std::size_t accepted = 0;
  for (std::size_t earlier = 1; earlier != accepted;) {
    earlier = accepted;
    const Buffer body(kBody);
    const std::uint64_t head = 0;
    while (channel.send({&head, 1}, std::as_bytes(View(body)), Urgency::ordinary)) ++accepted;
    Site::run_until([&] { return a.link->drained(); });
  }
  EXPECT_LE(accepted * kBody, 2 * MiB);
  b.paused = false;
  Site::run_until([&] { return b.frames.size() == accepted; });
  EXPECT_TRUE(b.endings.empty());
}

TEST(TcpBadPeers, ABundleThatIsNotWholeFramesDeliversNone) {
  using Words = std::vector<std::uint64_t>;
  Site site;
  Impostor peer(site.address);
  peer.greet(core::wire::Kind::hello, 1);
  for (const Words& words : {Words{}, Words{8}, Words{8, 1, 7, 1}, Words{8, 1, 9, 1}, Words{8, 1, 0},
                             Words{8, 1, UINT64_MAX, 1}, Words{8, 2, 9, 3, 0}}) {
    peer.say(core::wire::Kind::bundle, 1, std::as_bytes(std::span(words)));
  }
  Site::run_until([&] { return !site.frames.empty(); });
  ASSERT_EQ(site.frames.size(), 2U);
  EXPECT_EQ(site.frames[0], Site::numbered_frame(2, 0));
  EXPECT_EQ(site.frames[1].size(), 9U);
}

TEST(TcpBursts, ShareMessages) {
  Site site;
  Impostor peer(site.address);
  peer.greet(core::wire::Kind::hello, 1);
  Site::run_until([&] { return !site.accepted.empty(); });
  // Being preempted can suspend bundling for a while, so this goes on until it sees one.
  core::Count messages = 0;
  Site::run_until([&] {
    for (int count = 0; count < 100; ++count) static_cast<void>(Site::offer(*site.accepted[0], 0));
    const bool bundled = peer.has_heard(core::wire::Kind::bundle, 1);
    for (const core::wire::Header& header : std::exchange(peer.heard, {})) {
      if (header.kind == static_cast<std::uint32_t>(core::wire::Kind::frame)) ++messages;
    }
    const core::wire::Status status{};
    if (!bundled) {
      peer.say({1, sizeof status, static_cast<std::uint32_t>(core::wire::Kind::status), 0, messages},
               std::as_bytes(std::span(&status, 1)));
    }
    return bundled;
  });
  EXPECT_TRUE(site.endings.empty());
}

}  // namespace
}  // namespace weft::test
