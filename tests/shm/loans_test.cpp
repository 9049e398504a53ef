// Long messages that are copied once, between real processes. The provider's calls for that pass through
// here.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <random>

#include "support/child.hpp"
#include "support/surroundings.hpp"

namespace {

/// Makes the system call, which it is given, in place of either function below.
std::function<ssize_t(const std::function<ssize_t()>&)> around_copy;

ssize_t copy_between_processes(long number, pid_t pid, const iovec* local, unsigned long locals,
                               const iovec* remote, unsigned long remotes, unsigned long flags) {
  const auto call = [&] { return syscall(number, pid, local, locals, remote, remotes, flags); };
  return around_copy ? around_copy(call) : call();
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved names
extern "C" [[gnu::visibility("default")]] ssize_t process_vm_readv(pid_t pid, const iovec* local,
                                                                   unsigned long locals, const iovec* remote,
                                                                   unsigned long remotes,
                                                                   unsigned long flags) noexcept {
  return copy_between_processes(SYS_process_vm_readv, pid, local, locals, remote, remotes, flags);
}

extern "C" [[gnu::visibility("default")]] ssize_t process_vm_writev(pid_t pid, const iovec* local,
                                                                    unsigned long locals, const iovec* remote,
                                                                    unsigned long remotes,
                                                                    unsigned long flags) noexcept {
  return copy_between_processes(SYS_process_vm_writev, pid, local, locals, remote, remotes, flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace weft::shm::test {
namespace {

using namespace weft::test;
using namespace std::chrono_literals;
using Call = std::function<ssize_t()>;

constexpr std::uint8_t kUntouched = 0xa5;
constexpr std::uint64_t kData = 1;
constexpr std::uint64_t kWish = 2;
/// One that is sent at once, and one that waits for its receive.
constexpr std::array kLentSizes{224 * KiB, 1 * MiB};

/// What the receiver wants next. It also tells the sender that the receive is posted.
struct Wish {
  std::size_t size = 0;
  std::uint64_t seed = 0;
  std::uint64_t flags = 0;
  std::size_t times = 1;
};

/// Sends what is wished for, until that is nothing.
void grant_wishes(const Line& line) {
  Node node;
  const fi_addr_t peer = line.introduce(node);
  Buffer memory;
  for (Wish wish;;) {
    node.done(node.trecv({reinterpret_cast<std::uint8_t*>(&wish), sizeof wish}, kWish));
    if (wish.size == 0) return;
    memory.resize(wish.size + wish.seed % 64);
    const Room data = Room(memory).last(wish.size);
    fill(data, wish.seed);
    for (std::size_t time = 0; time < wish.times; ++time)
      node.done(node.tsend(peer, data, kData, wish.flags));
    std::fill(data.begin(), data.end(), 0);  // the buffer is ours again
  }
}

/// As drive_until(), but at first without a pause, to be there when a loan comes.
void spin_until(const std::function<bool()>& condition) {
  for (int turn = 0; turn < 100'000; ++turn) {
    if (condition()) return;
  }
  drive_until(condition);
}

/// Both processes must be running at one moment for a loan, so each case repeats until there has been one.
class Receiver {
 public:
  explicit Receiver(const Line& line) : peer_(line.introduce(node)) {}

  void wish(const Wish& wish) {
    node.done(node.tsend(peer_, {reinterpret_cast<const std::uint8_t*>(&wish), sizeof wish}, kWish));
  }

  /// Returns the last completion.
  Completion receive(Room room, const Wish& what) {
    for (std::size_t time = 0; time < what.times; ++time) node.trecv(room, kData);
    wish(what);
    std::optional<Completion> entry;
    for (std::size_t time = 0; time < what.times; ++time)
      spin_until([&] { return (entry = node.poll()).has_value(); });
    return *entry;
  }

  void receive_whole(std::size_t size, std::uint64_t flags = 0) {
    const std::size_t margin = 1 + ++seed_ * 7 % 64;
    Buffer memory(size + 2 * margin, kUntouched);
    // With room to spare, which must stay as it is.
    const Completion entry = receive(Room(memory).subspan(margin), {size, seed_, flags});
    ASSERT_EQ(entry.err, 0) << entry.detail;
    ASSERT_EQ(entry.len, size);
    ASSERT_TRUE(holds_pattern(View(memory).subspan(margin, size), seed_));
    ASSERT_TRUE(holds_only(View(memory).first(margin), kUntouched));
    ASSERT_TRUE(holds_only(View(memory).last(margin), kUntouched));
  }

  [[nodiscard]] std::uint64_t lent() const { return node.statistic("links.shm.zero_copy_bytes"); }

  void repeat_until_lent(const std::function<void()>& step) const {
    const std::uint64_t before = lent();
    drive_until([&] {
      step();
      return lent() != before || testing::Test::HasFailure();
    });
  }

  Node node;

 private:
  fi_addr_t peer_;
  std::uint64_t seed_ = 0;
};

class Loans : public testing::Test {
 protected:
  void TearDown() override { around_copy = nullptr; }

  const ScopedSetting always{"DIRECT_COPY", "always"};
};

TEST_F(Loans, CarryAnySizeAndAlignmentAtEachCompletionLevel) {
  Child sender(grant_wishes);
  Receiver receiver(sender);
  std::mt19937_64 random(1);
  for (const std::uint64_t level : {FI_INJECT_COMPLETE, FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE}) {
    for (const std::size_t size :
         {192 * KiB, 256 * KiB, 256 * KiB + 1, 2 * MiB + 1, 192 * KiB + random() % (5 * MiB)})
      receiver.repeat_until_lent([&] { receiver.receive_whole(size, level); });
  }
  receiver.wish({});
  EXPECT_EQ(sender.join(), 0);
}

TEST_F(Loans, AWindowOfThemCompletesForASenderThatSleeps) {
  constexpr std::size_t kWindow = 8;
  Child sender([](const Line& line) {
    Node node({.wait = FI_WAIT_UNSPEC});
    const fi_addr_t peer = line.introduce(node);
    const Buffer data = pattern(5 * MiB, 1);
    for (Wish wish;;) {
      node.done(node.trecv({reinterpret_cast<std::uint8_t*>(&wish), sizeof wish}, kWish));
      for (std::size_t time = 0; time < kWindow; ++time) node.tsend(peer, data, kData);
      fi_cq_tagged_entry entry{};
      for (std::size_t time = 0; time < kWindow; ++time) must(fi_cq_sread(node.cq(), &entry, 1, nullptr, -1));
    }
  });
  Receiver receiver(sender);
  for (int turn = 0; turn < 3; ++turn) {
    receiver.repeat_until_lent([&] {
      Buffer got(5 * MiB);
      EXPECT_EQ(receiver.receive(got, {.times = kWindow}).err, 0);
      EXPECT_TRUE(holds_pattern(got, 1));
    });
  }
}

TEST_F(Loans, StayWithinAReceiveThatIsTooShort) {
  Child sender(grant_wishes);
  Receiver receiver(sender);
  const auto receive_cut = [&](std::size_t size) {
    const std::size_t room = size - 1000;
    Buffer memory(size, kUntouched);
    EXPECT_EQ(receiver.receive(Room(memory).first(room), {size, 1}).err, FI_ETRUNC);
    EXPECT_BYTES(View(memory).first(room), View(pattern(size, 1)).first(room));
    EXPECT_TRUE(holds_only(View(memory).subspan(room), kUntouched));
  };
  for (int turn = 0; turn < 10; ++turn) receive_cut(kLentSizes[0]);
  receiver.repeat_until_lent([&] { receive_cut(kLentSizes[1]); });
}

TEST_F(Loans, AMessageThatIsSentAtOnceStillNeedsNoReceive) {
  Child sender(grant_wishes);
  Receiver receiver(sender);
  receiver.receive_whole(kLentSizes[0]);  // brings the sender credit
  // The sender reads each wish only when its last send has completed.
  for (std::uint64_t seed = 1; seed <= 5; ++seed) receiver.wish({kLentSizes[0], seed});
  receiver.wish({});
  EXPECT_EQ(sender.join(), 0);
  for (std::uint64_t seed = 1; seed <= 5; ++seed) {
    Buffer got(kLentSizes[0]);
    receiver.node.done(receiver.node.trecv(got, kData));
    EXPECT_TRUE(holds_pattern(got, seed));
  }
}

TEST_F(Loans, ACopyThatFailsOrIsLateAtEitherEndIsMadeUpForInFrames) {
  const auto misbehave = [](std::uint64_t seed) {
    around_copy = [random = std::mt19937_64(seed)](const Call& call) mutable -> ssize_t {
      const std::uint64_t fault = random() % 8;
      if (fault == 0) usleep(4000);
      const ssize_t result = fault == 1 ? -1 : call();
      if (fault == 1) errno = EFAULT;
      return fault == 2 ? result / 2 : result;
    };
  };
  misbehave(1);
  Child sender(grant_wishes);
  misbehave(2);
  Receiver receiver(sender);
  for (int turn = 0; turn < 10; ++turn) {
    for (const std::size_t size : kLentSizes)
      receiver.repeat_until_lent([&] { receiver.receive_whole(size); });
  }
}

TEST_F(Loans, OneRefusalByTheKernelEndsThem) {
  Child sender(grant_wishes);
  Receiver receiver(sender);
  int calls = 0;
  around_copy = [&](const Call&) {
    ++calls;
    errno = EPERM;
    return ssize_t{-1};
  };
  drive_until([&] {
    receiver.receive_whole(MiB);
    return calls != 0;
  });
  for (int turn = 0; turn < 20; ++turn) receiver.receive_whole(MiB);
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(receiver.lent(), 0U);
}

TEST_F(Loans, NeitherEndCopiesIfOneSaysNever) {
  around_copy = [](const Call&) -> ssize_t { _exit(1); };
  for (const bool at_the_sender : {false, true}) {
    const ScopedSetting senders("DIRECT_COPY", at_the_sender ? "never" : "always");
    Child sender(grant_wishes);
    const ScopedSetting receivers("DIRECT_COPY", at_the_sender ? "always" : "never");
    Receiver receiver(sender);
    for (int turn = 0; turn < 20; ++turn) receiver.receive_whole(MiB);
    EXPECT_EQ(receiver.lent(), 0U);
  }
}

TEST_F(Loans, ByDefaultAreTriedOnlyForABufferThatStaysAsItIs) {
  const ScopedSetting unset("DIRECT_COPY", "");
  Child sender(grant_wishes);
  Receiver receiver(sender);
  Buffer got(2 * MiB);
  const auto receive = [&](std::uint64_t seed, std::size_t times) {
    EXPECT_EQ(receiver.receive(got, {got.size(), seed, 0, times}).err, 0);
    EXPECT_TRUE(holds_pattern(got, seed));
  };
  // These seeds give one alignment.
  for (std::uint64_t turn = 1; turn <= 30; ++turn) receive(64 * turn, 1);
  EXPECT_EQ(receiver.lent(), 0U);
  receiver.repeat_until_lent([&] { receive(0, 50); });
}

TEST_F(Loans, ABadSettingIsNamed) {
  const ScopedSetting bad("DIRECT_COPY", "sometimes");
  const Warnings log;
  EXPECT_ANY_THROW(Node{});
  EXPECT_FALSE(log.containing("FI_WEFT_DIRECT_COPY").empty());
}

/// The sender raises a signal in its first loan, just before or after it writes its part.
class HaltedLender : public Loans, public testing::WithParamInterface<bool> {
 protected:
  ~HaltedLender() override { munmap(halted_, sizeof *halted_); }

  std::function<void(const Line&)> halting_with(int signal) {
    *halted_ = false;
    return [this, signal](const Line& line) {
      around_copy = [&, before = GetParam()](const Call& call) {
        const ssize_t early = before ? 0 : call();
        if (!halted_->exchange(true)) raise(signal);
        return before ? call() : early;
      };
      grant_wishes(line);
    };
  }

  /// Leaves open the receive that the sender halted in. One poll runs the whole of a loan and ends there, so
  /// that receive has no completion yet.
  void receive_until_halted(Receiver& receiver, Room room) const {
    drive_until([&] {
      receiver.node.trecv(room, kData);
      receiver.wish({room.size(), 1});
      spin_until([&] { return *halted_ || receiver.node.poll().has_value(); });
      return halted_->load();
    });
  }

 private:
  std::atomic<bool>* const halted_ = static_cast<std::atomic<bool>*>(
      mmap(nullptr, sizeof *halted_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
};

TEST_P(HaltedLender, StoppedItHoldsNobodyUpAndLaterFinishesTheMessage) {
  for (const std::size_t size : kLentSizes) {
    Child sender(halting_with(SIGSTOP));
    Receiver receiver(sender);
    Buffer got(size);
    receive_until_halted(receiver, got);
    pass_message(receiver.node, receiver.node);
    EXPECT_TRUE(receiver.node.quiet());
    sender.resume();
    EXPECT_EQ(receiver.node.next().err, 0);
    EXPECT_TRUE(holds_pattern(got, 1));
  }
}

TEST_P(HaltedLender, StoppedItWritesNothingOnceTheReceiverHasClosed) {
  Child sender(halting_with(SIGSTOP));
  Receiver receiver(sender);
  Buffer got(MiB);
  receive_until_halted(receiver, got);
  receiver.node.close();
  std::fill(got.begin(), got.end(), kUntouched);
  sender.resume();
  EXPECT_EQ(sender.join(), 1) << "its send fails";
  EXPECT_TRUE(holds_only(got, kUntouched));
}

TEST_P(HaltedLender, KilledItFailsTheReceive) {
  Child sender(halting_with(SIGKILL));
  Receiver receiver(sender);
  Buffer got(MiB);
  receive_until_halted(receiver, got);
  EXPECT_EQ(receiver.node.next().err, FI_ECONNRESET);
}

INSTANTIATE_TEST_SUITE_P(BeforeOrAfterWriting, HaltedLender, testing::Bool());

}  // namespace
}  // namespace weft::shm::test
