// The cache under an allocator that takes a lock and releases pages inside its calls.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstdlib>

#include "mr/conditions.hpp"
#include "mr/memory_watch.hpp"
#include "mr/registrars.hpp"

namespace weft::test {
namespace {

std::atomic<const std::function<void()>*> allocator_hook{nullptr};

void enter_allocator() {
  thread_local bool inside = false;
  const std::function<void()>* const hook = allocator_hook;
  if (hook == nullptr || inside) return;
  inside = true;
  (*hook)();
  inside = false;
}

/// Runs in each operator new and delete, on any thread.
class AllocatorHook {
 public:
  explicit AllocatorHook(std::function<void()> action) : action_(std::move(action)) {
    allocator_hook = &action_;
  }
  ~AllocatorHook() { allocator_hook = nullptr; }

 private:
  std::function<void()> action_;
};

TEST(Allocator, ReleasesCachedMemoryWhileItHoldsItsLock) {
  // More releases than the monitor keeps for callers to digest.
  constexpr std::size_t kBuffers = 2000;
  const ScopedVariable count("FI_MR_CACHE_MAX_COUNT", std::to_string(kBuffers));
  const ScopedVariable size("FI_MR_CACHE_MAX_SIZE", std::to_string(GiB));
  const CountedCache counted;
  const Pages pages(kBuffers * page_size());
  for (std::size_t i = 0; i < kBuffers; ++i) counted.key_for(pages.room().subspan(i * page_size(), 1));
  {
    std::mutex heap_lock;
    const AllocatorHook locking([&] { const std::lock_guard guard(heap_lock); });
    const std::lock_guard guard(heap_lock);
    for (std::size_t i = 0; i < kBuffers; ++i)
      madvise(pages.data() + i * page_size(), page_size(), MADV_DONTNEED);
  }
  EXPECT_EQ(counted.registrar->live, kBuffers);
  counted.cache->drop_stale();
  EXPECT_EQ(counted.registrar->live, 0U);
}

TEST(Allocator, AndRegistrarAreNeverCalledUnderTheCachesLocks) {
  const ScopedVariable count("FI_MR_CACHE_MAX_COUNT", "4");
  const CountedCache counted;
  const Pages pages(10 * page_size());
  const auto page = [&](std::size_t index) { return pages.room().subspan(index * page_size(), page_size()); };
  const auto watched = MemoryWatch::start(range_of(page(8)), true);
  int calls = 0;
  const auto release_and_take_both_locks = [&] {
    madvise(page(9).data(), page_size(), MADV_DONTNEED);
    calls += watched->intact() && counted.cache->statistics().hits != UINT64_MAX ? 1 : 0;
  };
  counted.registrar->on_call = release_and_take_both_locks;
  {
    const AllocatorHook releasing(release_and_take_both_locks);
    for (std::size_t i = 0; i < 64; ++i) {
      counted.key_for(page(i % 8));
      if (i % 3 == 0) madvise(page(i % 8).data(), page_size(), MADV_DONTNEED);
    }
  }
  counted.registrar->on_call = [] {};
  EXPECT_GT(calls, 4 * 60);
  EXPECT_GT(counted.cache->statistics().evictions, 0U);
  EXPECT_GT(counted.cache->statistics().invalidations, 0U);
}

TEST(Allocator, IsNotCalledForAHit) {
  const CountedCache counted;
  const Pages pages(page_size());
  counted.key_for(pages.room());
  int calls = 0;
  const AllocatorHook counting([&] { ++calls; });
  const std::uint64_t key = counted.key_for(pages.room());
  EXPECT_EQ(calls, 0);
  EXPECT_EQ(key, 1U);
}

}  // namespace
}  // namespace weft::test

void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  weft::test::enter_allocator();
  return std::malloc(size);
}

void* operator new(std::size_t size) {
  void* const block = operator new(size, std::nothrow);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void operator delete(void* block) noexcept {
  weft::test::enter_allocator();
  std::free(block);
}

void operator delete(void* block, std::size_t) noexcept { operator delete(block); }
