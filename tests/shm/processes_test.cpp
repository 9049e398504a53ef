// The link between real processes, through libfabric.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/mount.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "containers.hpp"
#include "support/child.hpp"
#include "support/surroundings.hpp"
#include "unprivileged.hpp"

namespace weft::shm::test {
namespace {

using namespace weft::test;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// One line, several, one chunk, and a rendezvous.
constexpr std::array kSizes{std::size_t{8}, std::size_t{600}, 12 * KiB, 1 * MiB};

/// Both sides call this.
void swap_messages(Node& node, fi_addr_t peer) {
  for (const std::size_t size : kSizes) {
    const Buffer sent = pattern(size, size);
    Buffer got(size);
    const Op receive = node.trecv(got, size, 0, peer);
    node.done(node.tsend(peer, sent, size));
    node.done(receive);
    EXPECT_BYTES(got, sent);
  }
}

void meet_and_swap(const Line& line) {
  Node node;
  swap_messages(node, line.introduce(node));
  line.signal();
  line.await();
}

TEST(EagerLimit, HoldsFromTheSecondMessageOnAlthoughNoneFitsTheFirstCredit) {
  Node sender;
  Node receiver;
  for (int turn = 0; turn < 5; ++turn) pass_message(sender, receiver, 256 * KiB);
  EXPECT_EQ(sender.statistic("links.shm.eager_messages"), 4U);
}

/// The error of a first send, whether the call or its completion gives it.
int error_of_send(Node& node, fi_addr_t peer) {
  const Op operation = node.op();
  const ssize_t result = retry([&] { return fi_tsend(node.ep(), "x", 1, nullptr, peer, 0, operation); });
  return result < 0 ? static_cast<int>(-result) : node.wait(operation).err;
}

TEST(DeadPeer, IsReportedWithinASecond) {
  Child child([](const Line& line) {
    Node node;
    swap_messages(node, line.introduce(node));
    line.signal();
    line.sleep();
  });
  Node node;
  const fi_addr_t peer = child.introduce(node);
  swap_messages(node, peer);
  child.await();
  const Buffer data(1 * MiB);
  const Op waiting = node.tsend(peer, data, 0);
  const Clock::time_point start = Clock::now();
  child.kill();
  EXPECT_NE(node.wait(waiting).err, 0);
  EXPECT_LT(Clock::now() - start, 1s);
}

TEST(DeadPeer, ThatSentAndExitedBeforeWeLookedIsStillHeard) {
  Node node;
  Child child([](const Line& line) {
    Node sender;
    const fi_addr_t peer = line.introduce(sender);
    line.sleep();
    POST(fi_tinject(sender.ep(), "last", 4, peer, 1));
    _exit(0);
  });
  child.introduce(node);
  node.paused = true;
  child.signal();
  ASSERT_EQ(child.join(), 0);
  node.paused = false;
  Buffer got(8);
  EXPECT_EQ(node.done(node.trecv(got, 1)).len, 4U);
}

TEST(DeadPeer, KilledHalfWayThroughAFrameBlocksNobodyElse) {
  Node node;
  Node bystander;
  for (const std::size_t size : {std::size_t{600}, 12 * KiB}) {
    Child child([size](const Line& line) {
      Node sender;
      const fi_addr_t peer = line.introduce(sender);
      swap_messages(sender, peer);
      line.await();
      // The copy into shared memory faults on the buffer's last bytes.
      Pages pages(64 * KiB + page_size());
      pages.protect(64 * KiB, page_size(), PROT_NONE);
      signal(SIGSEGV, [](int) { raise(SIGKILL); });
      sender.tsend(peer, View(pages.data() + 64 * KiB - size + 100, size), 99);
    });
    swap_messages(node, child.introduce(node));
    Buffer got(size);
    const Op receive = node.trecv(got, 99);
    child.signal();
    EXPECT_EQ(child.join(), 128 + SIGKILL);
    EXPECT_TRUE(node.quiet()) << "the half-written frame was delivered";
    const Buffer whole = pattern(size, 1);
    bystander.done(bystander.tsend(bystander.peer(node), whole, 99));
    node.done(receive);
    EXPECT_BYTES(got, whole);
  }
}

TEST(StoppedPeer, IsNotDeclaredDeadAndHoldsNobodyElseUp) {
  const ScopedSetting timeout("PEER_TIMEOUT", "1");
  constexpr std::size_t kCount = 200;
  constexpr std::size_t kSize = 30 * KiB;
  Child child([](const Line& line) {
    Node node;
    swap_messages(node, line.introduce(node));
    line.signal();
    Buffer got(kSize);
    for (std::size_t index = 0; index < kCount; ++index) {
      node.done(node.trecv(got, 1));
      EXPECT_TRUE(holds_pattern(got, index));
    }
    line.await();
  });
  Node node;
  Node other;
  const fi_addr_t peer = child.introduce(node);
  swap_messages(node, peer);
  child.await();
  child.stop();

  std::deque<Buffer> buffers;
  std::vector<Op> sends;
  for (std::size_t index = 0; index < kCount; ++index) {
    sends.push_back(node.tsend(peer, buffers.emplace_back(pattern(kSize, index)), 1));
  }
  for (const std::size_t size : kSizes) pass_message(node, other, size);
  for (int turn = 0; turn < 15; ++turn) {
    std::this_thread::sleep_for(100ms);
    drive();
  }
  child.resume();
  for (const Op send : sends) node.done(send);
  child.signal();
  EXPECT_EQ(child.join(), 0);
}

TEST(StoppedPeer, EnoughToHoldTheWholePoolHoldNobodyElseUp) {
  Node node;
  Node other;
  const Buffer data = pattern(30 * KiB, 1);
  constexpr int kEach = 12;
  std::deque<Node> hogs;
  std::vector<Op> sends;
  for (int index = 0; index < 20; ++index) {
    Node& hog = hogs.emplace_back();
    pass_message(node, hog);
    hog.paused = true;
    for (int count = 0; count < kEach; ++count) sends.push_back(node.tsend(node.peer(hog), data, 1));
  }
  for (const std::size_t size : kSizes) pass_message(node, other, size);
  const Buffer exposed = pattern(1 * MiB, 2);
  const Region region = node.expose(exposed);
  Buffer got(exposed.size());
  other.done(other.read(other.peer(node), got, region.start));
  EXPECT_BYTES(got, exposed);

  for (Node& hog : hogs) {
    hog.paused = false;
    for (int count = 0; count < kEach; ++count) {
      got.assign(data.size(), 0);
      hog.done(hog.trecv(got, 1));
      ASSERT_BYTES(got, data);
    }
  }
  for (const Op send : sends) node.done(send);
}

TEST(DeadPeer, ManyLeaveNoDescriptorOrMappingBehind) {
  const auto segments_mapped = [] {
    std::ifstream maps("/proc/self/maps");
    std::size_t count = 0;
    for (std::string line; std::getline(maps, line);) count += line.find("memfd:weft") != std::string::npos;
    return count;
  };
  Node node;
  const std::pair before(open_descriptors(), segments_mapped());
  ASSERT_GT(before.second, 0U);
  for (int turn = 0; turn < 20; ++turn) {
    Child child(meet_and_swap);
    swap_messages(node, child.introduce(node));
    child.await();
    if (turn % 2 == 0) continue;  // killed
    child.signal();
    EXPECT_EQ(child.join(), 0);
  }
  drive_until([&] { return std::pair(open_descriptors(), segments_mapped()) == before; });
}

TEST(Surroundings, NoFileSystemIsNeededAndKillingEveryoneLeavesNothingInTheWayOfTheSameIds) {
  const auto run_twice = [] {
    const std::array directories{"/dev/shm", "/tmp", "/run"};
    for (const char* directory : directories) ASSERT_EQ(mount("none", directory, "tmpfs", 0, "size=4k"), 0);
    ASSERT_EQ(chdir("/tmp"), 0);
    const auto sockets = [] { return contents_of("/proc/thread-self/net/unix"); };
    for (int run = 0; run < 2; ++run) {
      const std::unique_ptr<Child> ranks = child_with_id(100, [](const Line& line) {
        const std::unique_ptr<Child> other = child_with_id(200, meet_and_swap);
        Node node;
        swap_messages(node, other->introduce(node));
        line.signal();
        line.sleep();
      });
      ranks->await();
      EXPECT_NE(sockets().find("@weft"), std::string::npos);
      ranks->kill();  // and with it, its own child, which passes to us
      ASSERT_EQ(waitpid(200, nullptr, 0), 200);
      EXPECT_EQ(sockets().find("@weft"), std::string::npos);
      for (const char* directory : directories) EXPECT_TRUE(std::filesystem::is_empty(directory));
    }
  };
  // A network namespace too, since abstract socket names live there.
  run_unprivileged([&] { in_container(CLONE_NEWNET, run_twice); });
}

TEST(Surroundings, NoSignalHandlerIsInstalled) {
  load_provider();  // libfabric's own providers may install some
  const auto handlers = [] {
    std::vector<void (*)(int)> all;
    for (int number = 1; number < 32; ++number) {
      struct sigaction action {};
      sigaction(number, nullptr, &action);
      all.push_back(action.sa_handler);
    }
    return all;
  };
  const auto before = handlers();
  Node a;
  Node b;
  pass_message(a, b, 1 * MiB);
  EXPECT_EQ(handlers(), before);
}

TEST(Surroundings, PeersWithEqualProcessIdsInOtherNamespacesTalk) {
  const auto contained = [](const Line& line) {
    in_container(CLONE_NEWIPC | CLONE_NEWUTS, [&] {
      ASSERT_EQ(getpid(), 1);
      meet_and_swap(line);
    });
  };
  run_unprivileged([&] {
    Child other(contained);
    contained(other);
    EXPECT_EQ(other.join(), 0);
  });
}

TEST(Surroundings, APeerInAnotherNetworkNamespaceIsAnErrorThatSaysSo) {
  Child child([](const Line& line) {
    enter_namespaces(CLONE_NEWNET);
    Node node;
    line.introduce(node);
    line.sleep();
  });
  const Warnings warnings;
  Node node;
  EXPECT_NE(error_of_send(node, child.introduce(node)), 0);
  EXPECT_FALSE(warnings.containing("network namespace").empty());
}

TEST(AsRoot, APeerOfAnotherUserIsAnErrorThatSaysSo) {
  Child child([](const Line& line) {
    load_provider();
    drop_privileges();
    Node node;
    EXPECT_NE(error_of_send(node, line.introduce(node)), 0);
    line.signal();
    line.await();
  });
  const Warnings warnings;
  Node node;
  EXPECT_NE(error_of_send(node, child.introduce(node)), 0);
  EXPECT_FALSE(warnings.containing("another user").empty());
  child.await();
  child.signal();
  EXPECT_EQ(child.join(), 0);
}

TEST(AsRoot, APeerOfAnotherUserIsReachedByTheNetworkLink) {
  const ScopedSetting links("LINKS", "shm,core");
  const ScopedSetting interface("IFACE", "lo");
  Child child([](const Line& line) {
    load_provider();
    drop_privileges();
    meet_and_swap(line);
  });
  Node node;
  swap_messages(node, child.introduce(node));
  EXPECT_EQ(node.statistic("links.core.received_messages"), kSizes.size());
  child.await();
  child.signal();
  EXPECT_EQ(child.join(), 0);
}

TEST(Surroundings, MoreThan256EndpointsOfOneProcessReachOne) {
  Node center;
  std::deque<Node> others;
  for (int index = 0; index < 260; ++index) {
    Node& other = others.emplace_back(Options{}, center.domain());
    pass_message(other, center);
    other.paused = true;
  }
  for (Node& other : others) {
    other.paused = false;
    pass_message(center, other, 2 * KiB);
    other.paused = true;
  }
}

}  // namespace
}  // namespace weft::shm::test
