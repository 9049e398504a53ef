// Threads that release memory while others use the cache. The linker sends the monitor's calls through here.
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <future>
#include <random>

#include "base/process.hpp"
#include "mr/conditions.hpp"
#include "mr/memory_watch.hpp"
#include "mr/registrars.hpp"
#include "mr/releases.hpp"
#include "support/node.hpp"

namespace weft::test {
namespace {

/// Holds the monitor's thread just before or just after it reads an event.
class HeldReader {
 public:
  enum Point { nowhere, before_reading, after_reading };

  explicit HeldReader(Point point) { point_ = point; }
  ~HeldReader() { let_go(); }
  void await_arrival() const {
    drive_until([] { return arrived_.load(); });
  }
  static void let_go() { point_ = nowhere; }

  static void pass(Point point) {
    std::array<char, 16> name{};
    if (point_ != point || prctl(PR_GET_NAME, name.data()) != 0 ||
        name.data() != std::string_view("weft-monitor"))
      return;
    arrived_ = true;
    while (point_ == point) std::this_thread::sleep_for(std::chrono::microseconds(100));
    arrived_ = false;
  }

 private:
  static inline std::atomic<Point> point_{nowhere};
  static inline std::atomic<bool> arrived_{false};
};

TEST(Race, AnAddressReusedBeforeItsEventIsReadMisses) {
  PinnedCache pinned;
  const Pages pages(64 * KiB);
  ASSERT_TRUE(pinned.sends(pages.room()));
  std::future<int> unmapping;
  const HeldReader held(HeldReader::before_reading);
  unmapping = std::async(std::launch::async, [&] { return munmap(pages.data(), pages.size()); });
  held.await_arrival();
  map_vacant(pages.room());
  EXPECT_TRUE(pinned.sends(pages.room()));
  EXPECT_EQ(pinned.cache->statistics().hits, 0U);
}

TEST(Race, AnEventThatIsReadButNotRecordedIsWaitedFor) {
  PinnedCache pinned;
  const Pages pages(128 * KiB);
  const Room released = pages.room().first(64 * KiB);
  ASSERT_TRUE(pinned.sends(released));
  const auto lost = MemoryWatch::start(range_of(released), true);
  const auto kept = MemoryWatch::start(range_of(pages.room().last(64 * KiB)), true);
  const std::uint64_t before = process_epoch();

  const HeldReader held(HeldReader::after_reading);
  ASSERT_EQ(madvise(released.data(), released.size(), MADV_DONTNEED), 0);
  const std::uint64_t during = process_epoch();
  EXPECT_NE(during, before);
  auto sent = std::async(std::launch::async, [&] { return pinned.sends(released); });
  auto intact = std::async(std::launch::async, [&] { return std::pair(lost->intact(), kept->intact()); });
  EXPECT_EQ(intact.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
  HeldReader::let_go();
  EXPECT_TRUE(sent.get());
  EXPECT_EQ(intact.get(), std::pair(false, true));
  EXPECT_NE(process_epoch(), during);
}

TEST(Race, AWatchOutlastsReleasesOfItsNeighbour) {
  const Pages pages(2 * page_size());
  const Room kept = pages.room().first(page_size());
  const auto first = MemoryWatch::start(range_of(kept), true);
  const Background releasing(1, [&] {
    madvise(kept.data() + page_size(), page_size(), MADV_DONTNEED);
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  });
  for (int i = 0; i < 5000; ++i) {
    const auto later = MemoryWatch::start(range_of(kept), true);
    ASSERT_TRUE(later && later->verify() && first->verify());
  }
}

TEST(Race, TheMonitorStartsAndStopsWhileOthersAllocateAndRelease) {
  in_fresh_process([] {
    const Pages pages(2 * page_size());
    const Room kept = pages.room().first(page_size());
    const Background others(2, [&] {
      const Pages mapped(64 * KiB);
      fill(mapped.room(), 1);
      EXPECT_TRUE(holds_pattern(pattern(200 * KiB, 2), 2) && holds_pattern(mapped.room(), 1));
      madvise(kept.data() + page_size(), page_size(), MADV_DONTNEED);
    });
    for (int i = 0; i < 30; ++i) {
      const CountedCache counted;
      EXPECT_TRUE(MemoryWatch::start(range_of(kept), true));
      EXPECT_NE(counted.key_for(kept), 0U);
    }
  });
}

TEST(Race, CachesCloseWhileOthersEvictTheirEntries) {
  const ScopedVariable count("FI_MR_CACHE_MAX_COUNT", "2");
  const CountedCache lasting;
  const Pages pages(8 * page_size());
  const auto use_all = [&](const CountedCache& counted) {
    for (std::size_t i = 0; i < 8; ++i)
      EXPECT_NE(counted.key_for(pages.room().subspan(i * page_size(), 1)), 0U);
  };
  {
    const Background evicting(1, [&] { use_all(lasting); });
    for (int i = 0; i < 1000; ++i) use_all(CountedCache());
  }
  EXPECT_LE(lasting.registrar->live, 2U);
}

/// Sends from a buffer a few times, releases it in one of five ways, and so on. Returns the stale sends.
std::uint64_t churn(PinnedCache& pinned, std::uint64_t lookups, unsigned seed) {
  constexpr std::size_t kSize = 16 * KiB;
  std::mt19937_64 random(seed);
  std::optional<Pages> pages(std::in_place, kSize);
  std::uint64_t stale = 0;
  for (std::uint64_t i = 0; i < lookups; ++i) {
    const Pin pin = pinned.cache->acquire(range_of(pages->room()), kForSending);
    if (!pin) fail("the buffer was not registered");
    const Room word = pages->room().last(8);
    std::array<std::uint8_t, 8> arrived{};
    const std::uint64_t stamp = random();
    fill(word, stamp);
    pinned.registrar->read_pinned(*pin.get(), word, arrived);
    stale += holds_pattern(arrived, stamp) ? 0 : 1;

    switch (random() % 256) {
      case 0:
        pages->replace();
        break;
      case 1:
        madvise(pages->room().last(page_size()).data(), page_size(), MADV_DONTNEED);
        break;
      case 2:
        mremap(pages->data(), kSize, kSize, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP,
               Pages(kSize).data());
        break;
      case 3:
        attach_segment_over(pages->room());
        [[fallthrough]];
      case 4:
      case 5:
      case 6:
      case 7:
        pages.emplace(kSize);  // often gets an address that another thread has just given up
        break;
      default:
        break;
    }
  }
  return stale;
}

class Stress : public testing::TestWithParam<unsigned> {};

TEST_P(Stress, NoHitIsStale) {
  const char* const setting = std::getenv("WEFT_TEST_LOOKUPS");
  const std::uint64_t lookups = (setting != nullptr ? std::stoull(setting) : 80'000) / 4 / GetParam();
  PinnedCache pinned;
  std::vector<std::future<std::uint64_t>> threads;
  for (unsigned i = 0; i < GetParam(); ++i) {
    threads.push_back(std::async(std::launch::async, churn, std::ref(pinned), lookups, i));
  }
  for (auto& stale : threads) EXPECT_EQ(stale.get(), 0U);

  const CacheStatistics statistics = pinned.cache->statistics();
  EXPECT_EQ(statistics.hits + statistics.misses, lookups * GetParam());
  EXPECT_GT(statistics.hits, lookups / 10);
  EXPECT_GT(statistics.invalidations, 0U);
  std::cout << statistics.hits << " hits, " << statistics.misses << " misses, " << statistics.invalidations
            << " invalidations\n";
}

INSTANTIATE_TEST_SUITE_P(Threads, Stress, testing::Values(1, 2, 4, 8), testing::PrintToStringParamName());

}  // namespace

extern "C" int __real_poll(pollfd* sources, nfds_t count, int timeout);
extern "C" int __wrap_poll(pollfd* sources, nfds_t count, int timeout) {
  const int result = __real_poll(sources, count, timeout);
  HeldReader::pass(HeldReader::before_reading);
  return result;
}

extern "C" ssize_t __real_read(int descriptor, void* data, std::size_t size);
extern "C" ssize_t __wrap_read(int descriptor, void* data, std::size_t size) {
  const ssize_t result = __real_read(descriptor, data, size);
  HeldReader::pass(HeldReader::after_reading);
  return result;
}

}  // namespace weft::test
