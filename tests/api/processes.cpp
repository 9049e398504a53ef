// Peers that are killed, stopped or forked.
#include "api/suite.hpp"

namespace weft::test {
namespace {

class Processes : public testing::Test {
 protected:
  static Completion call(Node& node, fi_addr_t to) {
    return node.wait(node.tsend(to, {}, 1, FI_DELIVERY_COMPLETE));
  }

  ShortTimeout timeout;
};

TEST_F(Processes, EveryOperationOnAKilledPeerFailsWithItsCause) {
  Child child = kServer.start();
  Node node;
  Node bystander;
  const fi_addr_t to = child.introduce(node);
  Buffer local(kLarge);
  node.done(node.read(to, local, {0, kPeerKey}));
  const Op wildcard = node.trecv({}, 9);
  std::vector<Op> doomed{node.trecv({}, 1, 0, to), node.recv({}, to), node.tsend(to, local, 1)};
  child.kill();
  Buffer room(kLarge);
  doomed.insert(doomed.end(),
                {node.tsend(to, {}, 1, FI_DELIVERY_COMPLETE), node.read(to, room, {0, kPeerKey}),
                 node.write(to, local, {0, kPeerKey}), node.send(to, {}, FI_FENCE)});
  for (const Op operation : doomed) {
    const Completion entry = node.wait(operation);
    EXPECT_NE(entry.err, 0);
    EXPECT_NE(entry.detail, "");
  }

  EXPECT_NE(node.wait(node.tsend(to, {}, 1)).err, 0);
  EXPECT_NE(node.wait(node.trecv({}, 1, 0, to)).err, 0);
  EXPECT_LT(retry([&] { return fi_tinject(node.ep(), nullptr, 0, to, 1); }), 0);
  EXPECT_LT(retry([&] { return fi_inject_write(node.ep(), "x", 1, to, 0, kPeerKey); }), 0);
  pass_message(node, bystander);
  EXPECT_TRUE(node.quiet());
  expect_cancelled(node, wildcard);
}

TEST_F(Processes, DeathWakesASleeperThatOnlyWaitsToReceive) {
  Child child = kServer.start();
  Node node({.wait = FI_WAIT_UNSPEC});
  const fi_addr_t to = child.introduce(node);
  ASSERT_EQ(call(node, to).err, 0);
  node.trecv({}, 1, 0, to);
  const auto killer = in_background([&] {
    std::this_thread::sleep_for(20ms);
    child.kill();
  });
  fi_cq_tagged_entry entry{};
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(fi_cq_sread(node.cq(), &entry, 1, nullptr, static_cast<int>(patience().count())), -FI_EAVAIL);
  EXPECT_LT(std::chrono::steady_clock::now() - start, patience() / 2);
}

const Part kSuccessor("successor", [](const Line& parent) {
  Node successor;
  successor.done(successor.tsend(parent.introduce(successor), {}, 3));
  EXPECT_EQ(successor.done(successor.trecv({}, 0, kAnyTag)).tag, 2U);
});

TEST_F(Processes, SuccessorOfAKilledPeerIsReachedOnlyByItsOwnAddress) {
  Node node;
  Child first = kServer.start();
  const fi_addr_t old_address = first.introduce(node);
  ASSERT_EQ(call(node, old_address).err, 0);
  first.kill();
  Child second = kSuccessor.start();
  const fi_addr_t new_address = second.introduce(node);
  EXPECT_NE(call(node, old_address).err, 0);
  node.done(node.tsend(new_address, {}, 2));
  EXPECT_EQ(node.done(node.trecv({}, 3)).source, new_address);
  EXPECT_EQ(second.join(), 0);
}

/// The survivor's.
enum class Role { sender, receiver, reader, writer };

Buffer data_to_cut() { return pattern(3 * MiB, 1); }

/// Progresses one step at each signal.
const Part kVictim("victim", [](const Line& parent) {
  const auto role = parent.hear<Role>();
  Node own;
  Buffer memory = data_to_cut();
  const Region region = own.expose(memory, FI_REMOTE_READ | FI_REMOTE_WRITE, kPeerKey);
  const fi_addr_t to = parent.introduce(own);
  parent.await();
  own.paused = true;
  if (role == Role::sender) own.trecv(memory, 2);
  if (role == Role::receiver) own.tsend(to, memory, 2);
  for (;;) {
    parent.signal();
    parent.await();
    fi_cq_read(own.cq(), nullptr, 0);
  }
});

TEST_F(Processes, SurvivorGetsOneCompletionWhereverALargeTransferIsCut) {
  const Buffer data = data_to_cut();
  Node node;
  Node bystander;
  for (const Role role : {Role::sender, Role::receiver, Role::reader, Role::writer}) {
    for (const int steps : {0, 1, 2, 5}) {
      SCOPED_TRACE(testing::Message()
                   << "role " << static_cast<int>(role) << ", killed after step " << steps);
      Child victim = kVictim.start();
      victim.say(role);
      const fi_addr_t to = victim.introduce(node);
      ASSERT_EQ(call(node, to).err, 0);
      victim.signal();
      victim.await();

      Buffer room(data.size());
      node.paused = true;
      const Op operation = role == Role::sender     ? node.tsend(to, data, 2)
                           : role == Role::receiver ? node.trecv(room, 2, 0, to)
                           : role == Role::reader   ? node.read(to, room, {0, kPeerKey})
                                                    : node.write(to, data, {0, kPeerKey});
      for (int step = 0; step < steps; ++step) {
        fi_cq_read(node.cq(), nullptr, 0);
        victim.signal();
        victim.await();
      }
      victim.kill();
      node.paused = false;
      if (node.wait(operation).err == 0 && (role == Role::receiver || role == Role::reader)) {
        EXPECT_BYTES(room, data);
      }
      pass_message(bystander, node, kMedium);
      EXPECT_TRUE(node.quiet());
    }
  }
}

const Part kBriefSender("brief-sender", [](const Line& parent) {
  Node node;
  const Buffer data = pattern(kEager, 1);
  node.done(node.tsend(parent.introduce(node), data, 1));
});

TEST_F(Processes, MessageOutlivesTheProcessThatSentIt) {
  Child child = kBriefSender.start();
  Node node;
  const fi_addr_t from = child.introduce(node);
  EXPECT_EQ(child.join(), 0);
  drive_for(20ms);
  Buffer room(kEager);
  node.done(node.trecv(room, 1, 0, from));
  EXPECT_TRUE(holds_pattern(room, 1));
}

TEST_F(Processes, StoppedPeerIsNotTakenForDead) {
  Child child = kServer.start();
  Node node;
  const fi_addr_t to = child.introduce(node);
  ASSERT_EQ(call(node, to).err, 0);
  child.stop();
  const Op send = node.tsend(to, {}, 1, FI_DELIVERY_COMPLETE);
  drive_for(timeout.length + 500ms);
  EXPECT_TRUE(node.quiet());
  child.resume();
  node.done(send);
}

TEST_F(Processes, EarlySendWaitsForAServerThatIsNotAnsweringYet) {
  Child child = kServer.start();
  Node node;
  const fi_addr_t to = child.introduce(node);
  child.stop();
  const Op send = node.tsend(to, {}, 1, FI_DELIVERY_COMPLETE);
  drive_for(50ms);
  EXPECT_TRUE(node.quiet());
  child.resume();
  node.done(send);
}

TEST_F(Processes, UnansweredSetUpFailsAndDoesNotSpoilTheNextAttempt) {
  Child child = kServer.start();
  Node node;
  fi_addr_t to = child.introduce(node);
  child.stop();
  EXPECT_NE(call(node, to).err, 0);
  child.resume();
  Buffer name = node.name();
  std::size_t size = name.size();
  must(fi_av_lookup(node.av(), to, name.data(), &size));
  must(fi_av_remove(node.av(), &to, 1, 0));
  const Completion again = call(node, node.insert(name));
  EXPECT_EQ(again.err, 0) << again.detail;
}

void expect_no_endpoint(const std::string& cause) {
  const Warnings warnings;
  EXPECT_THROW(Node(), std::runtime_error);
  EXPECT_FALSE(warnings.containing(cause).empty());
}

TEST_F(Processes, ForkChildIsRefusedInheritedEndpointsAndOpensItsOwn) {
  Node node;
  Node other;
  pass_message(node, other, kLarge);
  const fi_addr_t to = node.peer(other);
  Child child([&](const Line& parent) {
    const ssize_t result = fi_tinject(node.ep(), nullptr, 0, to, 1);
    EXPECT_TRUE(result < 0 && result != -FI_EAGAIN) << result;
    fi_cq_tagged_entry entry{};
    EXPECT_LT(fi_cq_read(other.cq(), &entry, 1), 0);
    // A child's exit handlers may close what it inherited; that must not harm the parent.
    fi_close(&node.ep()->fid);
    if (!fork_children_can_connect()) return expect_no_endpoint("before this process was forked");
    Node own;
    own.done(own.tsend(parent.introduce(own), {}, 2, FI_DELIVERY_COMPLETE));
  });
  if (fork_children_can_connect()) {
    child.introduce(other);
    EXPECT_EQ(other.done(other.trecv({}, 0, kAnyTag)).tag, 2U);
  }
  EXPECT_EQ(child.join(), 0);
  pass_message(node, other, kLarge);
}

}  // namespace
}  // namespace weft::test
