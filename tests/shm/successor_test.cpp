// A peer is killed, and another takes its process id, its memory layout, its key and, over TCP, its port.
// These cases run on every link.
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "containers.hpp"
#include "fi/address.hpp"
#include "support/surroundings.hpp"

namespace weft::shm::test {
namespace {

using namespace weft::test;

constexpr pid_t kSharedId = 100;
constexpr std::uint64_t kSharedKey = 1;
constexpr std::uint64_t kEveryTag = ~std::uint64_t{0};
/// Waits at its sender on every link.
constexpr std::size_t kAnnounced = 300 * KiB;
constexpr std::uint8_t kSuccessorsByte = 0x5c;
/// Each is also the seed of the bytes that go with it.
enum Tag : std::uint64_t { kForTheDead = 1, kFromTheDead, kHello, kLargeHello };

bool over_tcp() { return link_name() == "core"; }

void prepare_loopback() {
  const int control = socket(AF_INET, SOCK_DGRAM, 0);
  ifreq request{};
  std::strcpy(request.ifr_name, "lo");
  request.ifr_flags = IFF_UP;
  const int result = ioctl(control, SIOCSIFFLAGS, &request);
  close(control);
  if (result != 0) fail("loopback does not come up");
  // Or else a dead process's connections would hold its port for a minute.
  write_kernel_file("/proc/sys/net/ipv4/tcp_max_tw_buckets", "0");
}

/// Over TCP, the kernel has only one port to give it.
std::unique_ptr<Node> open_on_the_shared_port() {
  if (!over_tcp()) return std::make_unique<Node>();
  const char* const ports = "/proc/sys/net/ipv4/ip_local_port_range";
  // The closing handshakes of the last owner's connections may still be under way.
  drive_until([] { return contents_of("/proc/net/tcp").find(": 0100007F:4E20") == std::string::npos; });
  write_kernel_file(ports, "20000 20000");
  auto node = std::make_unique<Node>();
  write_kernel_file(ports, "30000 60000");
  return node;
}

Address address_at(const Node& node, fi_addr_t peer) {
  Address address;
  std::size_t size = sizeof address;
  must(fi_av_lookup(node.av(), peer, &address, &size));
  return address;
}

/// Both sides call this at once, as their first contact. Nothing else may arrive meanwhile.
void greet(Node& node, fi_addr_t peer) {
  const Buffer sent = pattern(kAnnounced, kLargeHello);
  POST(fi_tinject(node.ep(), nullptr, 0, peer, kHello));
  const Op send = node.tsend(peer, sent, kLargeHello, FI_DELIVERY_COMPLETE);
  EXPECT_EQ(node.done(node.trecv({}, 0, kEveryTag, peer)).tag, kHello);
  Buffer got(kAnnounced);
  EXPECT_EQ(node.done(node.trecv(got, 0, kEveryTag, peer)).tag, kLargeHello);
  EXPECT_BYTES(got, sent);
  node.done(send);
}

void freeze(pid_t process) {
  kill(process, SIGSTOP);
  drive_until([&] {
    return contents_of("/proc/" + std::to_string(process) + "/stat").find(") T ") != std::string::npos;
  });
}

/// Runs the victim and then its successor, which both speak on `line`. Neither descends from the survivor's
/// endpoint, so they hold none of its sockets. From the death until the successor is up the survivor is
/// stopped, so not even its control thread can settle its affairs with the dead peer beforehand.
void run_both_peers(const Line& line, bool talks_first) {
  // Both inherit it, so it has one virtual address in both.
  Buffer memory = pattern(kAnnounced, kFromTheDead);
  const pid_t survivors_id = getppid();
  const auto run = [&](const std::function<void(Node&, fi_addr_t)>& body) {
    return status_after_end(*child_with_id(kSharedId, [&](const Line&) {
      const std::unique_ptr<Node> node = open_on_the_shared_port();
      const Region region = node->expose(memory, FI_REMOTE_READ | FI_REMOTE_WRITE, kSharedKey);
      kill(survivors_id, SIGCONT);
      body(*node, line.introduce(*node));
    }));
  };

  line.await();
  const int victim = run([&](Node& node, fi_addr_t survivor) {
    if (talks_first) node.tsend(survivor, memory, kFromTheDead);
    line.await();
    freeze(survivors_id);
    raise(SIGKILL);
  });
  EXPECT_EQ(victim, 128 + SIGKILL);

  std::fill(memory.begin(), memory.end(), kSuccessorsByte);
  const int successor = run([&](Node& node, fi_addr_t survivor) {
    line.await();
    greet(node, survivor);
    line.await();
    EXPECT_EQ(node.wait(node.trecv({}, 0, kEveryTag, FI_ADDR_UNSPEC, FI_PEEK)).err, FI_ENOMSG);
    EXPECT_TRUE(holds_only(memory, kSuccessorsByte));
  });
  EXPECT_EQ(successor, 0);
  kill(survivors_id, SIGCONT);
}

/// The process that lives through it all.
class Survivor {
  Child peers_;

 public:
  explicit Survivor(bool talks_first) : peers_([=](const Line& line) { run_both_peers(line, talks_first); }) {
    peers_.signal();
    dead = peers_.introduce(node);
    if (talks_first) {
      node.await_unexpected(kFromTheDead);
      expect_to_read(dead, pattern(kAnnounced, kFromTheDead));
    }
    node.paused = true;
    peers_.signal();
    alive_ = peers_.introduce(node);
    if (over_tcp()) {
      EXPECT_EQ(address_at(node, alive_).network, address_at(node, dead).network);
    }
    node.paused = false;
  }

  enum class Greeting { before, meanwhile };

  /// Starts one operation of each kind on the old address, and greets the new one.
  void expect_only_the_new_address_to_work(Greeting greeting) {
    const Buffer data = pattern(kAnnounced, kForTheDead);
    Buffer unread(kAnnounced);
    peers_.signal();
    if (greeting == Greeting::before) greet(node, alive_);
    const std::array doomed{node.tsend(dead, {}, kForTheDead, FI_DELIVERY_COMPLETE),
                            node.tsend(dead, data, kForTheDead), node.write(dead, data, {0, kSharedKey}),
                            node.read(dead, unread, {0, kSharedKey}), node.trecv({}, kHello, 0, dead)};
    if (greeting == Greeting::meanwhile) greet(node, alive_);
    for (const Op operation : doomed) EXPECT_NE(node.wait(operation).err, 0);
    EXPECT_TRUE(holds_only(unread, 0));
    expect_to_read(alive_, Buffer(kAnnounced, kSuccessorsByte));
    peers_.signal();
    EXPECT_EQ(peers_.join(), 0);
  }

  Node node;
  fi_addr_t dead = FI_ADDR_NOTAVAIL;

 private:
  void expect_to_read(fi_addr_t peer, View expected) {
    Buffer got(expected.size());
    node.done(node.read(peer, got, {0, kSharedKey}));
    EXPECT_BYTES(got, expected);
  }

  fi_addr_t alive_ = FI_ADDR_NOTAVAIL;
};

void with_survivor(bool talks_first, const std::function<void(Survivor&)>& body) {
  const ScopedSetting timeout("PEER_TIMEOUT", "3");
  // The Soft-RoCE guest is a chroot, in which the kernel gives nobody a user namespace.
  const auto run = link_name() == "verbs" ? run_in_child : run_unprivileged;
  run([&] {
    in_container(over_tcp() ? CLONE_NEWNET : 0, [&] {
      if (over_tcp()) prepare_loopback();
      // Process 1 cannot be stopped from inside.
      run_in_child([&] {
        Survivor survivor(talks_first);
        body(survivor);
      });
    });
  });
}

TEST(Successor, GetsNothingForAPeerThatDiedBeforeFirstContact) {
  with_survivor(false, [](Survivor& survivor) {
    survivor.expect_only_the_new_address_to_work(Survivor::Greeting::meanwhile);
  });
}

TEST(Successor, ThatTalksToUsDoesNotMakeItsPredecessorLookAlive) {
  with_survivor(true, [](Survivor& survivor) {
    survivor.expect_only_the_new_address_to_work(Survivor::Greeting::before);
  });
}

TEST(Successor, GetsNothingForAConnectedPeerAndLendsNoBytesToItsMessage) {
  with_survivor(true, [](Survivor& survivor) {
    Buffer room(kAnnounced);
    EXPECT_NE(survivor.node.wait(survivor.node.trecv(room, kFromTheDead, 0, survivor.dead)).err, 0);
    EXPECT_TRUE(holds_only(View(room).last(64), 0));
    survivor.expect_only_the_new_address_to_work(Survivor::Greeting::meanwhile);
  });
}

}  // namespace
}  // namespace weft::shm::test
