// Watches, and what the monitor means for the rest of the process.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>
#include <set>

#include "base/process.hpp"
#include "mr/conditions.hpp"
#include "mr/memory_watch.hpp"
#include "mr/registrars.hpp"
#include "mr/releases.hpp"
#include "support/node.hpp"
#include "support/surroundings.hpp"

namespace weft::test {
namespace {

using Watches = std::vector<std::unique_ptr<MemoryWatch>>;

std::unique_ptr<MemoryWatch> watch(View bytes, bool writable = true) {
  return MemoryWatch::start(range_of(bytes), writable);
}
Room page(const Pages& pages, std::size_t index, std::size_t count = 1) {
  return pages.room().subspan(index * page_size(), count * page_size());
}
void discard(Room room) { ASSERT_EQ(madvise(room.data(), room.size(), MADV_DONTNEED), 0); }

TEST(IntervalTree, AnswersAsAListDoes) {
  std::mt19937 random(1);
  const auto any_range = [&] { return MemoryRange{random() % 2000, 1 + random() % (1U << random() % 8)}; };
  std::vector<IntervalNode> nodes(200);
  std::set<IntervalNode*> members;
  IntervalTree<IntervalNode> tree;
  for (int step = 0; step < 5000; ++step) {
    IntervalNode& node = nodes[random() % nodes.size()];
    if (members.erase(&node) != 0) {
      tree.erase(node);
    } else {
      node.range = any_range();
      members.insert(&node);
      tree.insert(node);
    }
    const MemoryRange asked = any_range();
    const auto is_odd = [](const IntervalNode& member) { return member.range.size % 2 == 1; };
    const auto check = [&](IntervalNode* found, const auto& fits) {
      EXPECT_TRUE(found != nullptr ? members.contains(found) && fits(found)
                                   : std::none_of(members.begin(), members.end(), fits));
    };
    check(tree.find_covering(asked, is_odd),
          [&](auto* member) { return member->range.covers(asked) && is_odd(*member); });
    check(tree.find_overlapping(asked), [&](auto* member) {
      return member->range.start < asked.end() && asked.start < member->range.end();
    });
  }
}

TEST(MemoryWatch, NeedsEveryPageMappedWithTheRightsAsked) {
  Pages pages(4 * page_size());
  ASSERT_TRUE(watch(pages.room()));
  const auto keeps_the_monitor = watch(page(pages, 0));
  pages.protect(0, pages.size(), PROT_READ);
  EXPECT_FALSE(watch(pages.room(), true));
  EXPECT_TRUE(watch(pages.room(), false));
  pages.protect(0, 3 * page_size(), PROT_READ | PROT_WRITE);
  EXPECT_FALSE(watch(pages.room(), true));
  EXPECT_TRUE(watch(pages.room(), false));
  pages.protect(3 * page_size(), page_size(), PROT_NONE);
  EXPECT_FALSE(watch(pages.room(), false));
  EXPECT_FALSE(watch(page(pages, 3), false));
  ASSERT_EQ(munmap(page(pages, 1).data(), page_size()), 0);
  EXPECT_FALSE(watch(page(pages, 0, 3), false));
  EXPECT_FALSE(watch(page(pages, 1), false));
  map_vacant(page(pages, 1));
}

TEST(MemoryWatch, RefusesEmptyHugeAndWrappingRanges) {
  const Pages pages(page_size());
  const std::uintptr_t start = range_of(pages.room()).start;
  for (const MemoryRange range :
       {MemoryRange{start, 0}, {0, SIZE_MAX}, {start, SIZE_MAX}, {0, 1ULL << 62}, {start, 1ULL << 45}}) {
    EXPECT_FALSE(MemoryWatch::start(range, false));
  }
}

TEST(MemoryWatch, IsLostExactlyWhenOneOfItsPagesIsReleased) {
  constexpr std::size_t kPages = 256;
  const Pages pages(kPages * page_size());
  struct Followed {
    Room room;
    std::unique_ptr<MemoryWatch> watch;
    bool intact = true;
  };
  std::vector<Followed> followed(40);
  std::mt19937 random(1);
  for (int step = 0; step < 500; ++step) {
    const Room room = page(pages, random() % (kPages - 8), 1 + random() % 8);
    if (random() % 2 == 0) {
      followed[random() % followed.size()] = {room, watch(room)};
      continue;
    }
    discard(room);
    for (Followed& one : followed) {
      if (!one.watch) continue;
      one.intact &= one.room.end() <= room.begin() || room.end() <= one.room.begin();
      ASSERT_EQ(step % 2 == 0 ? one.watch->intact() : one.watch->verify(), one.intact) << "step " << step;
    }
  }
  EXPECT_TRUE(
      std::all_of(followed.begin(), followed.end(), [](auto& one) { return one.room.empty() || one.watch; }));
}

TEST(MemoryWatch, LosesNoEventWhileNobodyAsks) {
  const Pages pages(3 * page_size());
  const auto kept = watch(page(pages, 0));
  const auto released = watch(page(pages, 1));
  discard(page(pages, 1));
  for (int i = 0; i < 2500; ++i) discard(page(pages, 2));
  EXPECT_TRUE(kept->verify());
  EXPECT_FALSE(released->intact());
}

TEST(MemoryWatch, VerifyingFindsASegmentAttachedOnTop) {
  const Pages pages(4 * page_size());
  const auto watched = watch(pages.room());
  attach_segment_over(page(pages, 2));
  EXPECT_FALSE(watched->verify());
  EXPECT_FALSE(watched->intact());
}

TEST(MemoryWatch, AHundredThousandAddNoMappings) {
  constexpr std::size_t kCount = 100'000;
  const Pages pages(2 * kCount * page_size());
  Watches watches;
  watches.reserve(kCount);
  watches.push_back(watch(page(pages, 0), false));
  const std::size_t mappings = mapping_count();
  for (std::size_t i = 1; i < kCount; ++i) watches.push_back(watch(page(pages, 2 * i), false));
  EXPECT_LT(mapping_count(), mappings + 100);
  discard(page(pages, 1000, 20));
  EXPECT_EQ(std::count_if(watches.begin(), watches.end(), [](auto& one) { return one && one->intact(); }),
            kCount - 10);
}

TEST(MemoryWatch, StopsBeforeTheProcessRunsOutOfMappings) {
  constexpr std::size_t kCount = 20'000;
  const Pages pages(kCount * page_size());
  ASSERT_EQ(mprotect(pages.data(), pages.size() - page_size(), PROT_NONE), 0);
  const auto keeps_the_monitor = watch(page(pages, kCount - 1));
  std::size_t watched = 0;
  // A page that is touched before it is watched never merges with its watched neighbour.
  for (std::size_t i = kCount - 1; i-- > 0;) {
    ASSERT_EQ(mprotect(page(pages, i).data(), page_size(), PROT_READ | PROT_WRITE), 0);
    page(pages, i)[0] = 1;
    watched += watch(page(pages, i)) ? 1 : 0;
  }
  EXPECT_GT(watched, 10'000U);
  EXPECT_LT(mapping_count(), 18'000U);
}

TEST(WatchedPages, ThatAreAbsentActAsUsual) {
  const Pages pages(8 * page_size());
  const auto watched = watch(pages.room());
  ASSERT_TRUE(watched);
  const int source = open("/dev/zero", O_RDONLY | O_CLOEXEC);
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(holds_only(page(pages, 1), 0));
    fill(page(pages, 2), 1);
    EXPECT_TRUE(holds_pattern(page(pages, 2), 1));
    EXPECT_EQ(read(source, page(pages, 3).data(), page_size()), page_size());
    discard(pages.room());
  }
  close(source);
}

TEST(WatchedPages, CanStillBeMovedAndGrownWithTheirMapping) {
  const Pages pages(8 * page_size());
  const Pages target(16 * page_size());
  fill(pages.room(), 1);
  const auto watched = watch(page(pages, 3));
  ASSERT_EQ(mremap(pages.data(), pages.size(), target.size(), MREMAP_MAYMOVE | MREMAP_FIXED, target.data()),
            target.data());
  map_vacant(pages.room());
  EXPECT_TRUE(holds_pattern(page(target, 0, 8), 1));
  EXPECT_TRUE(holds_only(page(target, 8, 8), 0));
  EXPECT_FALSE(watched->intact());
}

TEST(ProcessEpoch, ChangesWithEachReleaseAndNeverRepeats) {
  std::set<std::uint64_t> seen;
  for (int restart = 0; restart < 3; ++restart) {
    Pages pages(page_size());
    const auto watched = watch(pages.room());
    EXPECT_TRUE(seen.insert(process_epoch()).second);
    pages.replace();
    EXPECT_TRUE(seen.insert(process_epoch()).second);
  }
}

TEST(MonitorThread, RunsFromFirstNeedToTheLastHolder) {
  const std::size_t descriptors = open_descriptors();
  const Pages pages(page_size());
  auto counted = std::make_unique<CountedCache>();
  EXPECT_EQ(threads_named("weft-monitor"), 0U);
  counted->key_for(pages.room());
  auto watched = watch(pages.room());
  counted.reset();
  EXPECT_EQ(threads_named("weft-monitor"), 1U);
  watched.reset();
  drive_until([] { return threads_named("weft-monitor") == 0; });
  EXPECT_EQ(open_descriptors(), descriptors);
}

}  // namespace
}  // namespace weft::test
