// The cache as applications meet it: through libfabric, over an RDMA device that pins pages.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <fstream>

#include "mr/conditions.hpp"
#include "mr/releases.hpp"
#include "support/child.hpp"
#include "support/surroundings.hpp"

namespace weft::test {
namespace {

/// Two endpoints. The far one's buffer is shared memory, so that only the buffer under test can be cached.
class Pair {
 public:
  Pair() {
    if (mmap(far_pages_.data(), far_pages_.size(), PROT_READ | PROT_WRITE,
             MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
      fail("mmap failed");
    }
    pass_message(near, far);
    pass_message(far, near);
  }

  void send(View bytes) {
    const Room arrived = far_pages_.room().first(bytes.size());
    move(near, bytes, far, arrived);
    EXPECT_BYTES(arrived, bytes);
  }

  void send_and_receive(Room room) {
    fill(room, ++seed_);
    send(room);
    const Room source = far_pages_.room().first(room.size());
    fill(source, ++seed_);
    move(far, source, near, room);
    EXPECT_BYTES(room, source);
  }

  [[nodiscard]] std::uint64_t zero_copy_bytes() const {
    const std::string name = "links." + link_name() + ".zero_copy_bytes";
    return near.statistic(name) + far.statistic(name);
  }

  Node near;
  Node far;

 private:
  /// Polls both itself, because some cases transfer from a thread that owns neither.
  static void move(Node& from, View bytes, Node& to, Room room) {
    to.trecv(room, 1);
    from.tsend(from.peer(to), bytes, 1);
    int completed = 0;
    drive_until([&] {
      for (Node* node : {&from, &to}) {
        const std::optional<Completion> completion = node->poll();
        if (completion && completion->err != 0) fail(completion->detail);
        completed += completion ? 1 : 0;
      }
      return completed == 2;
    });
  }

  const Pages far_pages_{MiB};
  std::uint64_t seed_ = 0;
};

std::size_t pinned_by_kernel_count() {
  std::ifstream status("/proc/self/status");
  std::size_t kibibytes = 0;
  for (std::string word; status >> word && word != "VmPin:";) {
  }
  status >> kibibytes;
  return kibibytes * KiB;
}

TEST(OverFabric, NewPagesAtAnOldAddressAreTheOnesMoved) {
  Pair pair;
  for (const auto& releases : {releases_by_system_call(), releases_by_libc()}) {
    for (const Release& release : releases) {
      SCOPED_TRACE(release.name);
      const std::uint64_t invalidations = pair.near.statistic("cache_invalidations");
      release.run([&](Room room) { pair.send_and_receive(room); });
      EXPECT_GE(pair.near.statistic("cache_invalidations"), invalidations + 2);
    }
  }
  EXPECT_GE(pair.near.statistic("cache_hits"), 2 * releases_by_system_call().size());
}

TEST(OverFabric, UnwatchableMemoryMovesUncachedWithoutCopying) {
  Pair pair;
  for (const Release& release : releases_of_unwatchable_memory()) {
    SCOPED_TRACE(release.name);
    const std::uint64_t before = pair.zero_copy_bytes();
    release.run([&](Room room) { pair.send_and_receive(room); });
    EXPECT_GE(pair.zero_copy_bytes(), before + 6 * kReleasedSize);
  }
  EXPECT_EQ(pair.near.statistic("cache_hits"), 0U);
}

TEST(OverFabric, ReadOnlyPagesAreSentWithoutCopying) {
  static const std::array<std::uint8_t, kReleasedSize> constant{1, 2, 3};
  Pair pair;
  Pages pages(kReleasedSize);
  fill(pages.room(), 1);
  pages.protect(0, pages.size(), PROT_READ);
  pair.send(constant);
  pair.send(pages.room());
  EXPECT_GE(pair.zero_copy_bytes(), 2 * kReleasedSize);
}

TEST(OverFabric, PagesFirstWrittenAfterTheyWereSentStayPinned) {
  Pair pair;
  const Pages pages(kReleasedSize);
  pair.send(pages.room());
  fill(pages.room(), 1);
  pair.send(pages.room());
  EXPECT_EQ(pair.near.statistic("cache_hits"), 1U);
}

TEST(OverFabric, CachedPagesStayWithTheParentOfAFork) {
  Pair pair;
  Buffer heap(kReleasedSize);
  const Room unaligned = Room(heap).subspan(101, kReleasedSize - 202);
  pair.send_and_receive(unaligned);
  const Buffer at_fork = heap;
  Child child([&](const Line& parent) {
    parent.await();
    EXPECT_BYTES(heap, at_fork);
    heap = Buffer();
  });
  pair.send_and_receive(unaligned);
  child.signal();
  EXPECT_EQ(child.join(), 0);
  EXPECT_EQ(pair.near.statistic("cache_hits"), 2U);
}

TEST(OverFabric, ClosingLeavesNothingPinned) {
  const Pages pages(kReleasedSize);
  {
    Pair pair;
    const std::size_t before = pinned_by_kernel_count();
    pair.send(pages.room());
    EXPECT_GE(pinned_by_kernel_count(), before + kReleasedSize);
  }
  EXPECT_EQ(pinned_by_kernel_count(), 0U);
}

TEST(OverFabric, AShortageOfLockedMemoryEvictsAndThenCopies) {
  Child child([](const Line&) {
    become_ordinary_user(8 * MiB);  // first, because the device serves only the user who opened it
    Pair pair;
    const Pages pages(8 * kReleasedSize);
    const auto use_all = [&] {
      for (std::size_t i = 0; i < 8; ++i)
        pair.send_and_receive(pages.room().subspan(i * kReleasedSize, kReleasedSize));
    };
    become_ordinary_user(pinned_by_kernel_count() + 4 * kReleasedSize);
    use_all();
    EXPECT_GT(pair.near.statistic("cache_evictions"), 0U);
    const std::uint64_t zero_copy = pair.zero_copy_bytes();
    EXPECT_GE(zero_copy, 2 * pages.size());

    become_ordinary_user(64 * KiB);
    use_all();
    EXPECT_EQ(pair.zero_copy_bytes(), zero_copy);
  });
  EXPECT_EQ(child.join(), 0);
}

TEST(OverFabric, ATinyLockedMemoryLimitServesOrIsNamed) {
  Child child([](const Line&) {
    become_ordinary_user(64 * KiB);
    {
      Node node;
      pass_message(node, node, kReleasedSize);
    }
    const Warnings warnings;
    become_ordinary_user(4 * KiB);
    EXPECT_ANY_THROW(Node());
    EXPECT_FALSE(warnings.containing("ulimit -l").empty());
  });
  EXPECT_EQ(child.join(), 0);
}

}  // namespace
}  // namespace weft::test
