// What holds over every provider.
#include <gtest/gtest.h>
#include <poll.h>

#include <atomic>
#include <mutex>
#include <random>
#include <thread>

#include "flow.hpp"
#include "site.hpp"
#include "support/child.hpp"
#include "support/surroundings.hpp"

namespace weft::test {
namespace {

using namespace std::chrono_literals;

/// Starts a process that has a Site and never calls it.
void host_idle_site(const Line& parent) {
  const Site site;
  parent.say(site.address);
  parent.sleep();
}

TEST(Frames, ArriveOnceAndInOrderWhileTheCountersWrap) {
  Site a, b;
  Channel& channel = a.link->connect(b.address);
  std::mt19937 random(1);
  std::vector<std::size_t> sizes;
  for (std::uint64_t number = 0; number < 70'000; ++number) {
    sizes.push_back(number % 500 == 0 ? channel.max_body : random() % 200);
    Site::send(channel, number, sizes.back());
  }
  Site::run_until([&] { return b.frames.size() == sizes.size(); });
  for (std::size_t number = 0; number < sizes.size(); ++number) {
    ASSERT_BYTES(b.frames[number], Site::numbered_frame(number, sizes[number]));
  }
}

TEST(Frames, AcceptedBeforeSetUpArriveThoughTheSenderNeverCallsAgain) {
  Site a, b;
  a.paused = true;
  Channel& channel = a.link->connect(b.address);
  std::size_t accepted = 0;
  while (Site::offer(channel, accepted, channel.max_body)) ++accepted;
  EXPECT_GE(accepted, std::min<std::size_t>(16, MiB / channel.max_body));
  Site::run_until([&] { return b.frames.size() == accepted; });
}

TEST(Frames, AReceiverThatNeverPollsHoldsOneWindowAndStallsNobodyElse) {
  Site a, busy, other;
  busy.paused = true;
  Channel& channel = a.reach(busy.address);
  for (int number = 0; number < core::kWindow; ++number) {
    Site::send(channel, number);
    a.link->poll();  // so that no two share a message
  }
  Site::run_until([&] { return a.link->drained(); });
  EXPECT_FALSE(Site::offer(channel, 0));
  const std::uint64_t answer = 0;
  EXPECT_TRUE(channel.send({&answer, 1}, {}, Urgency::reply));

  Site::send(a.reach(other.address), 1);
  Site::run_until([&] { return other.frames.size() == 1; });
  busy.paused = false;
  Site::send(channel, 0);
}

TEST(Frames, SurviveTheSenderOnceItIsDrained) {
  Site a, b;
  b.paused = true;
  Channel& channel = a.link->connect(b.address);
  const std::size_t size = std::min(channel.max_body, 64 * KiB);
  for (int number = 0; number < 20; ++number) Site::send(channel, number, size);
  Site::run_until([&] { return a.link->drained(); });
  a.link.reset();
  b.paused = false;
  Site::run_until([&] { return !b.endings.empty(); });
  EXPECT_EQ(b.endings[0].frames, 20U);
  EXPECT_FALSE(b.endings[0].can_reconnect);
}

TEST(Channels, AnOldOneClosesBeforeTheNewOnesFirstFrame) {
  Site a, b;
  for (std::size_t round = 0; round < 20; ++round) {
    Channel& channel = a.link->connect(b.address);
    Site::send(channel, round);
    Site::run_until([&] { return b.frames.size() > round; });
    ASSERT_EQ(b.endings.size(), round);
    channel.close();
    b.paused = true;
    Site::run_until([&] { return a.endings.size() > round; });
    b.paused = false;
  }
  for (std::size_t round = 0; round < 19; ++round) EXPECT_EQ(b.endings[round].frames, round + 1);
}

TEST(Channels, OpenedFromBothSidesAtOnceBothWork) {
  Site a, b;
  Channel& forth = a.link->connect(b.address);
  Channel& back = b.link->connect(a.address);
  Site::send(forth, 1);
  Site::send(back, 2);
  Site::run_until([&] { return a.frames.size() == 1 && b.frames.size() == 1; });
  EXPECT_TRUE(a.endings.empty() && b.endings.empty());
}

TEST(Channels, ToAnotherEndpointAtTheSameAddressTimeOut) {
  Site a(400ms), b;
  Address earlier = b.address;
  ++earlier.id;
  earlier.seal();
  Site::send(a.link->connect(earlier), 1);
  Site::run_until([&] { return !a.endings.empty(); });
  EXPECT_EQ(a.endings[0].error, FI_ETIMEDOUT);
  EXPECT_TRUE(b.accepted.empty() && b.frames.empty());
}

TEST(Closing, WaitsForAHandlerThatIsRunning) {
  Site site;
  std::atomic<bool> running = false;
  // Holding the control lock as a handler does, this uses the link's timer as that handler would.
  std::jthread handler([&site, &running, link = site.link.get()] {
    const std::lock_guard guard(*site.control);
    running = true;
    std::this_thread::sleep_for(100ms);
    EXPECT_NO_THROW(static_cast<void>(link->connect(site.address)));
  });
  while (!running) std::this_thread::yield();
  site.link.reset();
}

TEST(Peers, AStoppedOneIsNotDeadButAKilledOneIs) {
  Child child(host_idle_site);
  Site a(800ms);
  Channel& channel = a.reach(child.hear<Address>());
  child.stop();
  Site::send(channel, 1);
  Site::run_for(1600ms);
  EXPECT_TRUE(a.endings.empty());
  child.kill();
  Site::run_until([&] { return !a.endings.empty(); });
  EXPECT_FALSE(a.endings[0].can_reconnect);
}

TEST(Waiting, AFrameWakesASleeperWhoUsesNoProcessorMeanwhile) {
  Site a, b;
  Channel& channel = a.reach(b.address);
  for (std::size_t round = 0; round < 20; ++round) {
    Site::run_until([&] { return b.link->arm(); });
    if (round == 10) {
      const std::chrono::nanoseconds before = cpu_time();
      std::this_thread::sleep_for(500ms);
      EXPECT_LT(cpu_time() - before, 50ms);
    }
    ASSERT_TRUE(Site::offer(channel, round));
    pollfd wake{.fd = b.link->wait_descriptor(), .events = POLLIN};
    ASSERT_EQ(poll(&wake, 1, 30'000), 1);
    Site::run_until([&] { return b.frames.size() > round; });
  }
}

// The rest needs TCP.

TEST(TcpPeers, AKilledOneIsReportedLongBeforeTheTimeout) {
  Child child(host_idle_site);
  Site a(1h);
  const auto address = child.hear<Address>();
  Channel& channel = a.reach(address);
  child.kill();
  Site::send(channel, 1);
  Site::run_until([&] { return a.endings.size() == 1; });
  Site::send(a.link->connect(address), 2);
  Site::run_until([&] { return a.endings.size() == 2; });
  EXPECT_EQ(a.endings[1].error, FI_ECONNREFUSED);
}

TEST(TcpPeers, AStoppedOneWithFullSocketsIsNotDeadAndLosesNothing) {
  Child child([](const Line& parent) {
    Site site;
    parent.say(site.address);
    const auto count = parent.hear<std::size_t>();
    Site::run_until([&] { return site.frames.size() == count; });
  });
  Site a(800ms);
  Channel& channel = a.reach(child.hear<Address>());
  child.stop();
  std::size_t count = 0;
  while (Site::offer(channel, count, channel.max_body)) ++count;
  Site::run_for(1600ms);
  EXPECT_TRUE(a.endings.empty());
  child.resume();
  child.say(count);
  EXPECT_EQ(child.join(), 0);
}

TEST(TcpPeers, OneThatIsCutOffTimesOut) {
  // The child has a network of its own to break.
  Child child([](const Line&) {
    ASSERT_EQ(unshare(CLONE_NEWNET), 0);
    ASSERT_EQ(std::system("PATH=$PATH:/usr/sbin ip link set lo up"), 0);
    Site a(800ms), b;
    Channel& channel = a.reach(b.address);
    ASSERT_EQ(std::system("PATH=$PATH:/usr/sbin ip link set lo down"), 0);
    Site::send(channel, 1);
    Site::run_until([&] { return !a.endings.empty(); });
    EXPECT_EQ(a.endings[0].error, FI_ETIMEDOUT);
  });
  EXPECT_EQ(child.join(), 0);
}

}  // namespace
}  // namespace weft::test
