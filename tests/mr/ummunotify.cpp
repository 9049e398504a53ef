// The ummunotify adapter, against a model of the driver.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <set>

#include "base/process.hpp"
#include "mr/conditions.hpp"
#include "mr/fake_ummunotify.hpp"
#include "mr/memory_watch.hpp"
#include "mr/registrars.hpp"
#include "mr/releases.hpp"
#include "support/child.hpp"
#include "support/surroundings.hpp"

namespace weft::test {
namespace {

class Ummunotify : public testing::Test {
 protected:
  ~Ummunotify() override { EXPECT_EQ(fake_ummunotify::regions(), 0U); }

  std::unique_ptr<MemoryWatch> watch(std::size_t first_page, std::size_t count = 1) const {
    return MemoryWatch::start(range_of(pages_.room().subspan(first_page * page_size(), count * page_size())),
                              true);
  }
  void discard(std::size_t first_page, std::size_t count = 1) const {
    madvise(pages_.data() + first_page * page_size(), count * page_size(), MADV_DONTNEED);
  }

  const ScopedSetting chosen_{"MR_MONITOR", "ummunotify"};
  const Pages pages_{200 * page_size()};
};

TEST_F(Ummunotify, CachesUntilPagesChangeAndNeedsNoThread) {
  const std::set<std::string> modelled{"Unmap", "UnmapHole", "UnmapLastPage", "MapOnTop", "Discard"};
  PinnedCache pinned;
  for (const Release& release : releases_by_system_call()) {
    if (!modelled.contains(release.name)) continue;
    release.run([&](Room room) { EXPECT_TRUE(pinned.sends(room)) << release; });
  }
  EXPECT_EQ(pinned.cache->statistics().hits, modelled.size());
  EXPECT_EQ(threads_named("weft-monitor"), 0U);
}

TEST_F(Ummunotify, LosesOnlyTheWatchThatWasHitEvenWhenTheHintIsTheWholeRange) {
  const auto outer = watch(0, 3);
  const auto inner = watch(1);
  discard(0);
  discard(2);
  EXPECT_FALSE(outer->intact());
  EXPECT_TRUE(inner->verify());
}

TEST_F(Ummunotify, DrainsMoreEventsThanOneReadHolds) {
  for (const std::size_t count : {31, 32, 33, 200}) {
    std::vector<std::unique_ptr<MemoryWatch>> watches;
    for (std::size_t i = 0; i < count; ++i) watches.push_back(watch(i));
    discard(0, count);
    EXPECT_FALSE(watches.back()->intact());
  }
}

TEST_F(Ummunotify, ReadsOnlyAfterTheCounterHasMoved) {
  const auto kept = watch(0);
  auto dropped = watch(1);
  discard(1);
  dropped.reset();
  EXPECT_TRUE(kept->intact());
  const std::size_t reads = fake_ummunotify::reads();
  EXPECT_TRUE(kept->verify());
  EXPECT_EQ(fake_ummunotify::reads(), reads);
}

TEST_F(Ummunotify, KeepsOneCounterAcrossRestarts) {
  std::set<std::uint64_t> seen;
  for (int restart = 0; restart < 3; ++restart) {
    const auto watched = watch(0);
    EXPECT_TRUE(seen.insert(process_epoch()).second);
    discard(0);
    EXPECT_TRUE(seen.insert(process_epoch()).second);
  }
  EXPECT_EQ(fake_ummunotify::opens(), 1U);
}

TEST_F(Ummunotify, IsRefusedIfItReportsNothing) {
  fake_ummunotify::deaf = true;
  EXPECT_FALSE(watch(0));
  fake_ummunotify::deaf = false;
}

TEST_F(Ummunotify, IsTheDefaultWhereUserfaultfdIsDenied) {
  in_fresh_process([&] {
    const ScopedSetting unset("MR_MONITOR", "");
    become_ordinary_user(MiB);
    deny_call(SYS_userfaultfd, EPERM);
    const auto watched = watch(0);
    EXPECT_EQ(fake_ummunotify::regions(), 1U);
  });
}

TEST_F(Ummunotify, IsLeftToTheParentAfterAFork) {
  const auto watched = watch(0);
  EXPECT_EQ(Child([&](const Line&) { EXPECT_FALSE(watch(1)); }).join(), 0);
  EXPECT_TRUE(watched->verify());
}

}  // namespace
}  // namespace weft::test
