// The part of the suite whose second endpoint may be on another host.
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "api/suite.hpp"

namespace weft::test {
namespace {

constexpr std::size_t kPeerMemory = 4 * MiB + 8;
constexpr Remote kPeerRegion{0, 1};

struct Order {
  enum Verb : std::uint64_t { echo, fill_memory, check_memory, add, die, leave } verb;
  std::uint64_t size = 0;
  std::uint64_t count = 1;
};

/// NAME=value. An empty one ends the list.
using Variable = std::array<char, 4096>;

/// A launcher such as ssh passes no environment, and quoting differs between launchers, so it goes by the
/// line.
void send_settings(const Line& peer) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with("FI_") && !text.starts_with("WEFT_TEST_")) continue;
    Variable variable{};
    if (text.copy(variable.data(), variable.size()) == variable.size()) fail("a setting is too long");
    peer.say(variable);
  }
  peer.say(Variable{});
}

void obey(const Line& line) {
  for (Variable variable = line.hear<Variable>(); variable[0] != 0; variable = line.hear<Variable>()) {
    char* value = std::strchr(variable.data(), '=');
    *value = 0;
    // What the launcher sets for its host stands.
    setenv(variable.data(), value + 1, 0);
  }
  Node node;
  Buffer memory(kPeerMemory);
  const Region region = node.expose(memory, FI_REMOTE_READ | FI_REMOTE_WRITE, kPeerRegion.key);
  const fi_addr_t other = line.introduce(node);
  for (Order order = line.hear<Order>(); order.verb != Order::leave; order = line.hear<Order>()) {
    const Room room = Room(memory).first(order.size);
    for (std::uint64_t turn = 0; turn < order.count; ++turn) {
      if (order.verb == Order::echo) {
        const Completion entry = node.done(node.trecv(room, 0, kAnyTag, other));
        node.done(node.tsend(other, room.first(entry.len), entry.tag));
      }
      if (order.verb == Order::fill_memory) fill(room, ~order.size);
      if (order.verb == Order::check_memory && !holds_pattern(room, order.size))
        fail("the write is not there");
      if (order.verb == Order::add) node.fetch_add(node.peer(node), kPeerRegion, 1);
      if (order.verb == Order::die) std::raise(SIGKILL);
    }
    line.signal();
  }
}

const Part kObedient("obedient", obey);

class ProcessesTwoHosts : public testing::Test {
 protected:
  ProcessesTwoHosts() {
    send_settings(peer);
    to = peer.introduce(node);
  }
  void have_done(Order order) const {
    peer.say(order);
    peer.await();
  }
  void dismiss() {
    peer.say(Order{Order::leave});
    EXPECT_EQ(peer.join(), 0);
  }

  static constexpr std::array<std::size_t, 8> kSizes{0,      8,          128, kEager, kMedium, 64 * KiB + 1,
                                                     kLarge, kPeerMemory};
  ShortTimeout timeout{5s};
  Child peer = kObedient.launch(peer_launcher);
  Node node;
  fi_addr_t to = FI_ADDR_NOTAVAIL;
};

TEST_F(ProcessesTwoHosts, MessagesOfEverySizeComeBackWholeAndInOrder) {
  for (const std::size_t size : kSizes) {
    const std::uint64_t count = size <= kMedium ? 50 : 2;
    std::vector<Buffer> sent;
    peer.say(Order{Order::echo, size, count});
    for (std::uint64_t tag = 0; tag < count; ++tag)
      node.tsend(to, sent.emplace_back(pattern(size, tag)), tag);
    for (std::uint64_t tag = 0; tag < count; ++tag) {
      Buffer room(size);
      ASSERT_EQ(node.done(node.trecv(room, 0, kAnyTag, to)).tag, tag);
      ASSERT_BYTES(room, sent[tag]);
    }
    for (std::uint64_t tag = 0; tag < count; ++tag) ASSERT_EQ(node.next().err, 0);
    peer.await();
  }
  dismiss();
}

TEST_F(ProcessesTwoHosts, WritesAndReadsOfEverySizeLandAndAWrongKeyFailsAlone) {
  for (const std::size_t size : kSizes) {
    Buffer data = pattern(size, size);
    node.done(node.write(to, data, kPeerRegion));
    have_done({Order::check_memory, size});
    have_done({Order::fill_memory, size});
    if (size > 0) expect_failure(node, node.write(to, data, {0, kPeerRegion.key + 1}), FI_EACCES);
    node.done(node.read(to, data, kPeerRegion));
    EXPECT_TRUE(holds_pattern(data, ~size)) << size;
  }
  dismiss();
}

TEST_F(ProcessesTwoHosts, AtomicsFromBothSidesLoseNoUpdate) {
  constexpr std::uint64_t kEach = 200;
  peer.say(Order{Order::add, 0, kEach});
  for (std::uint64_t turn = 0; turn < kEach; ++turn) node.fetch_add(to, kPeerRegion, 1);
  peer.await();
  EXPECT_EQ(node.fetch_add(to, kPeerRegion, 0), 2 * kEach);
  dismiss();
}

TEST_F(ProcessesTwoHosts, KilledPeerFailsWhatWaitsForIt) {
  const Buffer data = pattern(kLarge, 1);
  const std::array waiting{node.tsend(to, data, 1), node.trecv({}, 1, 0, to)};
  node.fetch_add(to, kPeerRegion, 1);
  peer.say(Order{Order::die});
  for (const Op operation : waiting) EXPECT_NE(node.wait(operation).err, 0);
  EXPECT_NE(node.wait(node.write(to, data, kPeerRegion)).err, 0);
  EXPECT_NE(peer.join(), 0);
}

}  // namespace

}  // namespace weft::test
