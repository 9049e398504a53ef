// Set-up messages between processes, played by several hubs in this one.
#include "hub.hpp"

#include <unistd.h>

#include <numeric>
#include <random>

#include "base/process.hpp"
#include "fixture.hpp"
#include "support/child.hpp"
#include "support/surroundings.hpp"
#include "unprivileged.hpp"

namespace weft::shm::test {
namespace {

using weft::test::open_descriptors;

/// A process with one endpoint, whose hellos are numbered through their slot.
struct Party final : Hub::Client {
  explicit Party(Control& control) : hub(control) {
    address.local = std::bit_cast<decltype(address.local)>(hub.address());
    address.seal();
    hub.add(address.id, *this);
  }

  void greet(const Party& other) {
    const Message hello{Message::Kind::hello, sent++, address.id, other.address.id, 0, address};
    hub.reach(other.hub.address()).post(Hub::Letter(hello, segment.file()));
  }

  [[nodiscard]] bool heard_all_of(const Party& other) const {
    std::vector<Slot> expected(other.sent);
    std::iota(expected.begin(), expected.end(), 0);
    return heard == expected;
  }

  void on_message(const Hub::Route&, const Message& message, int) override { heard.push_back(message.slot); }
  void on_failure(const Hub::Route&, Ending) noexcept override { ++failures; }

  Hub hub;
  Segment segment;
  Address address{.local_code = kLinkCode, .id = random_id()};
  Slot sent = 0;
  std::vector<Slot> heard;
  int failures = 0;
};

TEST(Hubs, TwoProcessesThatCallEachOtherShareOneSocketAndCloseItWhenIdle) {
  ManualControl control;
  Party a(control);
  Party b(control);
  const std::size_t before = open_descriptors();
  {
    const Hub::Route there = a.hub.reach(b.hub.address());
    const Hub::Route back = b.hub.reach(a.hub.address());
    control.advance(1min);
    EXPECT_EQ(open_descriptors(), before + 2);
  }
  control.advance(1s);
  EXPECT_EQ(open_descriptors(), before);
  EXPECT_FALSE(control.has_pending_timer());
  EXPECT_EQ(a.failures + b.failures, 0);
}

TEST(Hubs, MessagesArriveOnceAndInOrderWhileSocketsComeAndGo) {
  for (unsigned seed = 1; seed <= 30; ++seed) {
    std::mt19937 random(seed);
    // Each has its own time, so one hangs up while the other is not looking.
    std::array<ManualControl, 2> controls;
    std::array<Party, 2> parties{Party(controls[0]), Party(controls[1])};
    for (int step = 0; step < 100; ++step) {
      const std::size_t side = random() % 2;
      if (random() % 2 == 0) {
        parties[side].greet(parties[1 - side]);
      } else {
        controls[side].advance(std::array{0ms, kShortestRetry, 2 * kIdleSocketTime}[random() % 3]);
      }
    }
    for (int turn = 0; turn < 10; ++turn) controls[turn % 2].advance(1s);
    EXPECT_TRUE(parties[0].heard_all_of(parties[1]) && parties[1].heard_all_of(parties[0])) << seed;
    EXPECT_EQ(parties[0].failures + parties[1].failures, 0) << seed;
  }
}

TEST(Hubs, TheLastMessagesOfAProcessComeBeforeItsDeath) {
  ManualControl control;
  Party a(control);
  auto b = std::make_unique<Party>(control);
  const LocalAddress address = b->hub.address();
  b->greet(a);
  b->greet(a);
  b.reset();
  const Hub::Route route = a.hub.reach(address);
  EXPECT_EQ(a.failures, 0);
  a.hub.reach(address).post(Hub::Letter({.kind = Message::Kind::wake}));
  control.advance(1s);
  EXPECT_EQ(a.heard.size(), 2U);
  EXPECT_EQ(a.failures, 1);
  EXPECT_EQ(route.death().error, FI_ECONNRESET);
}

TEST(Hubs, RunningOutOfDescriptorsOnlyDelaysMessages) {
  weft::test::Child child([](const weft::test::Line&) {
    limit_descriptors(64);
    ManualControl control;
    Party a(control);
    Party b(control);
    std::vector<Descriptor> ballast;
    for (int copy = 0; (copy = dup(0)) >= 0;) ballast.emplace_back(copy, "dup");
    const std::array in_use{a.hub.reach(b.hub.address()), b.hub.reach(a.hub.address())};
    a.greet(b);
    // One to call, one to accept the call, and one for the attachment.
    for (int freed = 0; freed < 3; ++freed) {
      control.advance(1s);
      EXPECT_TRUE(b.heard.empty());
      ballast.pop_back();
    }
    control.advance(1s);
    ballast.clear();
    EXPECT_TRUE(b.heard_all_of(a));
    EXPECT_EQ(a.failures + b.failures, 0);
  });
  EXPECT_EQ(child.join(), 0);
}

TEST(Hubs, TooManyDescriptorsInFlightOnlyDelayMessages) {
  weft::test::Child child([](const weft::test::Line&) {
    drop_privileges();
    limit_descriptors(64);
    std::array<ManualControl, 2> controls;
    Party a(controls[0]);
    Party b(controls[1]);
    for (int count = 0; count < 200; ++count) a.greet(b);
    controls[1].run();
    EXPECT_LE(b.heard.size(), 65U);
    for (int turn = 0; turn < 20; ++turn) controls[turn % 2].advance(kLongestRetry);
    EXPECT_TRUE(b.heard_all_of(a));
  });
  EXPECT_EQ(child.join(), 0);
}

}  // namespace
}  // namespace weft::shm::test
