// Lookup, limits and eviction.
#include <gtest/gtest.h>
#include <rdma/fi_errno.h>
#include <sys/mman.h>

#include <list>
#include <random>

#include "fi/diagnostics.hpp"
#include "mr/cache_limits.hpp"
#include "mr/conditions.hpp"
#include "mr/registrars.hpp"
#include "support/surroundings.hpp"

namespace weft::test {
namespace {

constexpr std::size_t kBlock = 64 * KiB;

Room block(const Pages& pages, std::size_t index) { return pages.room().subspan(index * kBlock, kBlock); }

std::string refusal_of_cache() {
  try {
    const CountedCache counted;
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), FI_EINVAL);
    return error.what();
  }
  return "";
}

TEST(Cache, ServesAnyPartOfACachedRange) {
  const CountedCache counted;
  const Pages pages(3 * kBlock);
  const std::uint64_t key = counted.key_for(block(pages, 1).subspan(7, kBlock - 14));
  EXPECT_EQ(counted.key_for(block(pages, 1)), key);
  EXPECT_EQ(counted.key_for(block(pages, 1).last(1)), key);
  EXPECT_NE(counted.key_for(pages.room().subspan(kBlock - 1, 2)), key);
  EXPECT_NE(counted.key_for(pages.room().subspan(2 * kBlock - 1, 2)), key);

  const CacheStatistics statistics = counted.cache->statistics();
  EXPECT_EQ(statistics.hits, 2U);
  EXPECT_EQ(statistics.misses, 3U);
  EXPECT_EQ(statistics.pinned_bytes, kBlock + 4 * page_size());
}

TEST(Cache, ServesFewerRightsButNeverMore) {
  const CountedCache counted;
  const Pages pages(kBlock);
  const std::uint64_t sending = counted.key_for(pages.room(), kForSending);
  EXPECT_EQ(counted.key_for(pages.room(), {}), sending);
  const std::uint64_t receiving = counted.key_for(pages.room(), kForReceiving);
  EXPECT_NE(receiving, sending);
  EXPECT_EQ(counted.key_for(pages.room(), kForSending), sending);
  EXPECT_EQ(counted.key_for(pages.room(), kForReceiving), receiving);
}

TEST(Cache, AsksNoWriteAccessToSendFromReadOnlyPages) {
  static const std::array<std::uint8_t, kBlock> constant{1};
  const CountedCache counted;
  Pages pages(kBlock);
  pages.protect(0, kBlock, PROT_READ);
  for (const View bytes : {View(constant), View(pages.room())}) {
    const Pin pin = counted.cache->acquire(range_of(bytes), kForSending);
    ASSERT_TRUE(pin);
    EXPECT_TRUE(kForSending.covers(CountingRegistrar::rights_of(*pin.get())));
  }
  EXPECT_EQ(counted.key_for(pages.room()), 2U);
}

TEST(Cache, RefusesEmptyAndWrappingRanges) {
  const CountedCache counted;
  for (const MemoryRange range : {MemoryRange{kBlock, 0}, {UINTPTR_MAX - 9, 5}, {kBlock, SIZE_MAX}}) {
    EXPECT_FALSE(counted.cache->acquire(range, kForSending));
  }
  EXPECT_EQ(counted.registrar->made, 0U);
}

TEST(Cache, IsSharedByTheUsersOfOneRegistrar) {
  const CountedCache first;
  const CountedCache second;
  const Pages pages(kBlock);
  EXPECT_EQ(RegistrationCache::of(first.registrar), first.cache);
  first.key_for(pages.room());
  second.key_for(pages.room());
  EXPECT_EQ(second.registrar->made, 1U);
}

TEST(Cache, KeepsAStaleRegistrationOnlyForItsUser) {
  const CountedCache counted;
  Pages pages(kBlock);
  Pin pin = counted.cache->acquire(range_of(pages.room()), kForSending);
  pages.replace();
  EXPECT_NE(counted.key_for(pages.room()), pin.get()->remote.key);
  EXPECT_EQ(counted.registrar->live, 2U);
  pin = {};
  EXPECT_EQ(counted.registrar->live, 1U);
  pages.replace();
  counted.cache->drop_stale();
  EXPECT_EQ(counted.registrar->live, 0U);
  EXPECT_EQ(counted.cache->statistics().invalidations, 2U);
  EXPECT_EQ(counted.cache->statistics().pinned_bytes, 0U);
}

TEST(Cache, DoesNotKeepARegistrationWhosePagesLeftWhileItWasMade) {
  const CountedCache counted;
  Pages pages(kBlock);
  counted.registrar->on_call = [&] {
    pages.replace();
    counted.cache->drop_stale();
  };
  Pin pin = counted.cache->acquire(range_of(pages.room()), kForSending);
  counted.registrar->on_call = [] {};
  pin = {};
  EXPECT_EQ(counted.registrar->live, 0U);
}

TEST(Cache, LeavesNothingRegisteredWhenItCloses) {
  CountedCache counted;
  const CountedCache other;
  const Pages pages(8 * kBlock);
  for (std::size_t i = 0; i < 8; ++i) counted.key_for(block(pages, i));
  other.key_for(pages.room());
  EXPECT_EQ(counted.registrar->live, 8U);
  counted.cache.reset();
  EXPECT_EQ(counted.registrar->live, 0U);
  EXPECT_EQ(counted.registrar.use_count(), 1);
  EXPECT_EQ(other.registrar->live, 1U);
}

TEST(Cache, NeverKeepsTheApplicationsRegistrations) {
  const CountedCache counted;
  const Pages pages(kBlock);
  const MemoryRange odd = range_of(pages.room().subspan(3, 1000));
  auto registration = counted.cache->enroll_for_application(odd, kForSending);
  ASSERT_TRUE(registration);
  EXPECT_TRUE(odd.covers(registration->range));
  EXPECT_EQ(counted.registrar->last_purpose, Purpose::application);
  registration.reset();
  EXPECT_EQ(counted.registrar->live, 0U);
}

TEST(Cache, PassesRegistrationsThatPinNothingStraightThrough) {
  const auto registrar = std::make_shared<CountingRegistrar>();
  registrar->pins = false;
  const CountedCache counted{registrar};
  const Pages pages(kBlock);
  EXPECT_EQ(counted.key_for(pages.room()), 1U);
  EXPECT_EQ(registrar->live, 0U);
  EXPECT_EQ(threads_named("weft-monitor"), 0U);
}

TEST(CacheLimit, EvictsAsALeastRecentlyUsedListDoes) {
  constexpr std::size_t kEntries = 6;
  constexpr std::size_t kBytes = 4 * kBlock;
  const ScopedVariable count("FI_MR_CACHE_MAX_COUNT", std::to_string(kEntries));
  const ScopedVariable size("FI_MR_CACHE_MAX_SIZE", std::to_string(kBytes));
  const std::array<CountedCache, 2> caches;
  const Pages pages(12 * kBlock);
  const auto buffer = [&](std::size_t i) { return block(pages, i).first(i % 3 == 0 ? kBlock : kBlock / 2); };

  std::list<std::size_t> model;
  std::mt19937 random(1);
  for (int step = 0; step < 3000; ++step) {
    const std::size_t i = random() % 12;
    const CountedCache& counted = caches.at(i % 2);
    const bool expect_hit = model.remove(i) != 0;
    if (random() % 8 == 0) {
      ASSERT_EQ(madvise(buffer(i).data(), page_size(), MADV_DONTNEED), 0);
      continue;
    }
    model.push_back(i);
    const auto bytes = [&] {
      std::size_t sum = 0;
      for (const std::size_t kept : model) sum += buffer(kept).size();
      return sum;
    };
    while (model.size() > kEntries || bytes() > kBytes) model.pop_front();

    const std::uint64_t made = counted.registrar->made;
    counted.key_for(buffer(i));
    ASSERT_EQ(counted.registrar->made == made, expect_hit) << "step " << step;
    ASSERT_EQ(caches[0].cache->statistics().pinned_bytes + caches[1].cache->statistics().pinned_bytes,
              bytes());
  }
  EXPECT_GT(caches[0].cache->statistics().evictions, 0U);
}

TEST(CacheLimit, NeverEvictsAnEntryInUse) {
  const ScopedVariable count("FI_MR_CACHE_MAX_COUNT", "1");
  const CountedCache counted;
  const Pages pages(2 * kBlock);
  const Pin held = counted.cache->acquire(range_of(block(pages, 0)), kForSending);
  EXPECT_EQ(counted.key_for(block(pages, 1)), 2U);
  EXPECT_EQ(counted.registrar->live, 1U);
  EXPECT_EQ(counted.key_for(block(pages, 0)), 1U);
}

TEST(CacheLimit, ARangeLargerThanTheCacheEvictsNothing) {
  const ScopedVariable size("FI_MR_CACHE_MAX_SIZE", "0x10000");
  const CountedCache counted;
  const Pages pages(2 * kBlock);
  counted.key_for(block(pages, 0));
  EXPECT_EQ(counted.key_for(pages.room()), 2U);
  EXPECT_EQ(counted.key_for(block(pages, 0)), 1U);
}

TEST(CacheLimit, ACountOfZeroOrNoMonitorDisablesCaching) {
  for (const auto& [name, value] :
       {std::pair{"FI_MR_CACHE_MAX_COUNT", "0"}, {"FI_WEFT_MR_MONITOR", "none"}}) {
    const ScopedVariable off(name, value);
    const CountedCache counted;
    const Pages pages(kBlock);
    EXPECT_EQ(counted.key_for(pages.room()), 1U);
    EXPECT_EQ(counted.registrar->live, 0U);
    EXPECT_EQ(threads_named("weft-monitor"), 0U);
  }
}

TEST(CacheLimit, ABadSettingIsRefusedByName) {
  for (const char* name : {"FI_MR_CACHE_MAX_COUNT", "FI_MR_CACHE_MAX_SIZE", "FI_WEFT_MR_MONITOR"}) {
    for (const char* value : {"lots", "-1", "1G", "99999999999999999999"}) {
      const ScopedVariable bad(name, value);
      EXPECT_NE(refusal_of_cache().find(name), std::string::npos) << name << '=' << value;
    }
  }
}

TEST(PinShortage, EvictsFromEveryCacheAndRetries) {
  const CountedCache first;
  const CountedCache second;
  second.registrar->allowance = first.registrar->allowance;
  *first.registrar->allowance = 3 * kBlock;
  const Pages pages(8 * kBlock);
  for (std::size_t i = 0; i < 3; ++i) first.key_for(block(pages, i));

  const Pin held = second.cache->acquire(range_of(block(pages, 3)), kForSending);
  EXPECT_TRUE(held);
  EXPECT_EQ(first.registrar->live, 2U);
  EXPECT_TRUE(second.cache->enroll_for_application(range_of(pages.room().last(2 * kBlock)), kForSending));
  EXPECT_EQ(first.cache->statistics().evictions, 3U);
  EXPECT_EQ(second.key_for(pages.room().last(3 * kBlock)), 0U);
  EXPECT_EQ(second.cache->statistics().pinned_bytes, kBlock);
}

TEST(PinShortage, OtherErrorsEvictNothing) {
  const CountedCache counted;
  const Pages pages(2 * kBlock);
  counted.key_for(block(pages, 0));
  counted.registrar->error = EFAULT;
  EXPECT_EQ(counted.key_for(block(pages, 1)), 0U);
  EXPECT_EQ(counted.registrar->live, 1U);
}

TEST(LockedMemoryLimit, OfEightMebibytesServesManyDistinctBuffers) {
  in_fresh_process([] {
    become_ordinary_user(8 * MiB);
    EXPECT_EQ(CacheLimits::from_environment().bytes, 4 * MiB);
    // The cache would now keep more than the kernel allows.
    const ScopedVariable size("FI_MR_CACHE_MAX_SIZE", std::to_string(GiB));
    PinnedCache pinned;
    const Pages pages(24 * MiB);
    for (std::size_t i = 0; i < 24; ++i) EXPECT_TRUE(pinned.sends(pages.room().subspan(i * MiB, MiB)));
    EXPECT_GE(pinned.cache->statistics().evictions, 16U);
  });
}

TEST(LockedMemoryLimit, ThatIsTooSmallIsNamedOnce) {
  in_fresh_process([] {
    const Warnings warnings;
    const auto registrar = std::make_shared<CountingRegistrar>();
    *registrar->allowance = 64 * KiB;
    become_ordinary_user(64 * KiB);
    const CountedCache counted{registrar};
    const Pages pages(MiB);
    EXPECT_EQ(counted.key_for(pages.room()), 0U);
    EXPECT_EQ(counted.key_for(pages.room()), 0U);
    EXPECT_EQ(counted.key_for(pages.room().first(32 * KiB)), 1U);
    EXPECT_EQ(warnings.containing("1048576 more bytes within RLIMIT_MEMLOCK (ulimit -l) of 65536").size(),
              1U);
  });
}

}  // namespace
}  // namespace weft::test
