// Whatever happens to an address, the device sees the pages that the program sees.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/time.h>

#include <csignal>
#include <cstring>

#include "mr/conditions.hpp"
#include "mr/monitor.hpp"
#include "mr/process_monitor.hpp"
#include "mr/registrars.hpp"
#include "mr/releases.hpp"
#include "support/fabric.hpp"

namespace weft::test {
namespace {

/// Vouches for everything and hears of nothing.
class BlindMonitor final : public Monitor {
 public:
  BlindMonitor() : Monitor(kNoActivity) {}
  static std::unique_ptr<Monitor> start() { return std::make_unique<BlindMonitor>(); }

 private:
  static inline const std::atomic<std::uint64_t> kNoActivity{0};
  bool subscribe(Watch&, bool, Patience&) override { return true; }
  void digest_events() noexcept override {}
};

struct Wrong {
  int sends = 0;
  int receives = 0;
};

Wrong wrong_transfers(PinnedCache& pinned, const Release& release) {
  Wrong wrong;
  release.run([&](Room room) {
    wrong.sends += pinned.sends(room) ? 0 : 1;
    wrong.receives += pinned.receives(room) ? 0 : 1;
  });
  return wrong;
}

void expect_right_data(PinnedCache& pinned, const Release& release) {
  const Wrong wrong = wrong_transfers(pinned, release);
  EXPECT_EQ(wrong.sends, 0) << release;
  EXPECT_EQ(wrong.receives, 0) << release;
}

class WatchedMemory : public testing::TestWithParam<Release> {};

TEST_P(WatchedMemory, IsCachedUntilItsPagesChange) {
  PinnedCache pinned;
  expect_right_data(pinned, GetParam());
  EXPECT_GE(pinned.cache->statistics().invalidations, 2U);
}

class UnwatchableMemory : public testing::TestWithParam<Release> {};

TEST_P(UnwatchableMemory, IsRegisteredForEachTransfer) {
  PinnedCache pinned;
  expect_right_data(pinned, GetParam());
  EXPECT_EQ(pinned.cache->statistics().hits, 0U);
  EXPECT_EQ(pinned.cache->statistics().pinned_bytes, 0U);
}

class BlindCache : public testing::TestWithParam<Release> {};

TEST_P(BlindCache, MovesTheWrongData) {
  const auto blind = ProcessMonitor::hold(BlindMonitor::start);
  PinnedCache pinned;
  const Wrong wrong = wrong_transfers(pinned, GetParam());
  EXPECT_EQ(wrong.sends, 1);
  EXPECT_EQ(wrong.receives, 1);
}

const testing::PrintToStringParamName kByName;
INSTANTIATE_TEST_SUITE_P(SystemCall, WatchedMemory, testing::ValuesIn(releases_by_system_call()), kByName);
INSTANTIATE_TEST_SUITE_P(SystemCall, BlindCache, testing::ValuesIn(releases_by_system_call()), kByName);
INSTANTIATE_TEST_SUITE_P(Libc, WatchedMemory, testing::ValuesIn(releases_by_libc()), kByName);
INSTANTIATE_TEST_SUITE_P(Libc, BlindCache, testing::ValuesIn(releases_by_libc()), kByName);
INSTANTIATE_TEST_SUITE_P(Backed, UnwatchableMemory, testing::ValuesIn(releases_of_unwatchable_memory()),
                         kByName);
INSTANTIATE_TEST_SUITE_P(Backed, BlindCache, testing::ValuesIn(releases_of_unwatchable_memory()), kByName);

TEST(Staleness, LazilyFreedPagesAreDroppedAtOnce) {
  PinnedCache pinned;
  const Pages pages(kReleasedSize);
  ASSERT_TRUE(pinned.sends(pages.room()));
  ASSERT_EQ(madvise(pages.data(), pages.size(), MADV_FREE), 0);
  ASSERT_EQ(madvise(pages.data(), pages.size(), MADV_PAGEOUT), 0);
  EXPECT_TRUE(pinned.sends(pages.room()));
  EXPECT_EQ(pinned.cache->statistics().invalidations, 1U);
}

TEST(Staleness, CallsThatMoveNoPinnedPageKeepTheEntry) {
  PinnedCache pinned;
  Pages pages(2 * kReleasedSize);
  const Room room = pages.room().first(kReleasedSize);
  ASSERT_TRUE(pinned.sends(room));
  ASSERT_EQ(madvise(room.data(), room.size(), MADV_PAGEOUT), 0);
  ASSERT_EQ(madvise(room.data() + room.size(), kReleasedSize, MADV_DONTNEED), 0);
  pages.protect(0, pages.size(), PROT_READ);
  pages.protect(0, pages.size(), PROT_READ | PROT_WRITE);
  EXPECT_TRUE(pinned.sends(room));
  EXPECT_EQ(pinned.cache->statistics().hits, 1U);
}

TEST(Staleness, AProfilingTimerDisturbsNothing) {
  in_fresh_process([] {
    static std::atomic<int> ticks{0};
    struct sigaction without_restart {};
    without_restart.sa_handler = [](int) { ++ticks; };
    const itimerval often{{0, 200}, {0, 200}};
    ASSERT_EQ(sigaction(SIGPROF, &without_restart, nullptr), 0);
    ASSERT_EQ(setitimer(ITIMER_PROF, &often, nullptr), 0);
    while (ticks < 20) {
      PinnedCache pinned;
      for (const Release& release : releases_by_system_call()) expect_right_data(pinned, release);
      EXPECT_GT(pinned.cache->statistics().hits, 0U);
    }
  });
}

/// UCX's memory hooks, which rewrite the code of libc's munmap.
void patch_libc(std::atomic<int>& unmappings) {
  constexpr int kUnmappedEvent = 1 << 17;
  using Handler = void (*)(int, void*, void*);
  void* const library = dlopen("libucs.so.0", RTLD_NOW);
  if (library == nullptr) fail(dlerror());
  const auto set_handler =
      reinterpret_cast<int (*)(int, int, Handler, void*)>(dlsym(library, "ucm_set_event_handler"));
  const Handler count = [](int, void*, void* counter) { ++*static_cast<std::atomic<int>*>(counter); };
  if (static_cast<std::int8_t>(set_handler(kUnmappedEvent, 0, count, &unmappings)) != 0) fail("UCX refused");
}

void share_process_with_ucx(bool patched_first) {
  static std::atomic<int> seen_by_ucx{0};
  const auto* const code = static_cast<const std::uint8_t*>(dlsym(RTLD_NEXT, "munmap"));
  const auto first_instructions = [&] { return Buffer(code, code + 16); };

  if (patched_first) patch_libc(seen_by_ucx);
  const Buffer before = first_instructions();
  PinnedCache pinned;
  expect_right_data(pinned, releases_by_system_call().front());
  EXPECT_EQ(first_instructions(), before);
  if (!patched_first) patch_libc(seen_by_ucx);

  // UCX's replacement for mremap passes on no target address, so it cannot run the cases that move memory.
  for (const Release& release : releases_by_system_call()) {
    if (std::strstr(release.name, "Move") != nullptr) continue;
    const int seen_before = seen_by_ucx;
    expect_right_data(pinned, release);
    if (std::strstr(release.name, "Unmap") != nullptr) {
      EXPECT_GT(seen_by_ucx, seen_before) << release;
    }
  }
  EXPECT_GT(pinned.cache->statistics().hits, 0U);
}

TEST(LibcPatchedByUcx, BeforeUsLeavesBothRight) {
  in_fresh_process([] { share_process_with_ucx(true); });
}

TEST(LibcPatchedByUcx, AfterUsLeavesBothRight) {
  in_fresh_process([] { share_process_with_ucx(false); });
}

}  // namespace
}  // namespace weft::test
