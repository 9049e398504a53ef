// Processes to which a policy denies system calls.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "containers.hpp"
#include "support/surroundings.hpp"

namespace weft::shm::test {
namespace {

using namespace weft::test;

/// On all threads, for good. With `flags`, only calls whose fourth argument has one of those bits.
void deny(std::uint32_t call, std::uint32_t error, std::uint32_t flags = 0) {
  sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[3])),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, flags, 0, static_cast<std::uint8_t>(flags != 0)),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog filter{std::size(rules), rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) != 0) {
    fail("the filter was refused");
  }
}

void deny_cross_process_copy() {
  deny(SYS_process_vm_readv, EPERM);
  deny(SYS_process_vm_writev, EPERM);
}

/// Both sides call this. Each sends to, reads and writes the other.
void trade_everything(const Line& line, Node& node, fi_addr_t peer) {
  for (const std::size_t size : {std::size_t{8}, 12 * KiB, 5 * MiB}) {
    const Buffer memory = pattern(size, 1);
    const Region region = node.expose(memory);
    line.say(region.start);
    const auto remote = line.hear<Remote>();
    Buffer local(size);
    node.done(node.read(peer, local, remote));
    EXPECT_TRUE(holds_pattern(local, 1));
    fill(local, 2);
    node.done(node.write(peer, local, remote));

    Buffer got(size);
    const Op receive = node.trecv(got, 1, 0, peer);
    node.done(node.tsend(peer, local, 1));
    node.done(receive);
    EXPECT_TRUE(holds_pattern(got, 2));
    EXPECT_TRUE(holds_pattern(memory, 2));
    pass_message(node, node, size);
  }
  line.signal();
  line.await();
}

void run_unprivileged_pair(const std::function<void(const Line&, bool first)>& body) {
  run_unprivileged([&] {
    Child second([&](const Line& line) { body(line, false); });
    body(second, true);
    EXPECT_EQ(second.join(), 0);
  });
}

TEST(DeniedCalls, CrossProcessCopyIsNotNeededOnEitherSideFromTheStartOrLater) {
  const auto hide_own_memory = [] { must(prctl(PR_SET_DUMPABLE, 0)); };
  for (void (*const restrict)() : {deny_cross_process_copy, +hide_own_memory}) {
    for (const bool both : {false, true}) {
      for (const bool late : {false, true}) {
        SCOPED_TRACE(testing::Message() << "on both sides: " << both << ", after start-up: " << late);
        run_unprivileged_pair([&](const Line& line, bool first) {
          const bool restricted = first || both;
          if (restricted && !late) restrict();
          Node node;
          const fi_addr_t peer = line.introduce(node);
          trade_everything(line, node, peer);
          if (!late) return;
          if (restricted) restrict();
          trade_everything(line, node, peer);
        });
      }
    }
  }
}

TEST(DeniedCalls, FirstContactEndsInAnErrorIfEitherSideCannotMapTheOther) {
  const ScopedSetting timeout("PEER_TIMEOUT", "5");
  for (const bool at_the_sender : {false, true}) {
    SCOPED_TRACE(testing::Message() << "denied at the sender: " << at_the_sender);
    run_unprivileged_pair([&](const Line& line, bool sends) {
      Node node;
      if (sends == at_the_sender) deny(SYS_mmap, ENOMEM, MAP_SHARED);
      const fi_addr_t peer = line.introduce(node);
      if (!sends) return line.await();
      const Completion entry = node.wait(node.tsend(peer, {}, 1));
      EXPECT_NE(entry.err, 0);
      EXPECT_NE(entry.detail, "");
      pass_message(node, node);
      line.signal();
    });
  }
}

}  // namespace
}  // namespace weft::shm::test
