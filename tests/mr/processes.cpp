// Site policies, and forks.
#include <gtest/gtest.h>
#include <linux/userfaultfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/process.hpp"
#include "mr/conditions.hpp"
#include "mr/memory_watch.hpp"
#include "mr/registrars.hpp"
#include "support/child.hpp"
#include "support/surroundings.hpp"

namespace weft::test {
namespace {

void deny_device() { deny_call(SYS_ioctl, EPERM, 1, UINT32_MAX, USERFAULTFD_IOC_NEW); }

void expect_caching() {
  const CountedCache counted;
  Pages pages(64 * KiB);
  EXPECT_EQ(counted.key_for(pages.room()), 1U);
  EXPECT_EQ(counted.key_for(pages.room()), 1U);
  pages.replace();
  EXPECT_EQ(counted.key_for(pages.room()), 2U);
}

void expect_no_caching_because(const std::string& reason) {
  const Warnings warnings;
  const Pages pages(64 * KiB);
  for (int round = 0; round < 2; ++round) {
    const CountedCache counted;
    EXPECT_EQ(counted.key_for(pages.room()), 1U);
    EXPECT_EQ(counted.key_for(pages.room()), 2U);
    EXPECT_FALSE(MemoryWatch::start(range_of(pages.room()), false));
  }
  EXPECT_EQ(warnings.containing("").size(), 1U);
  EXPECT_EQ(warnings.containing(reason).size(), 1U);
}

TEST(UserfaultPolicy, AnOrdinaryUserWithOnlyTheUserModeFormCaches) {
  in_fresh_process([] {
    become_ordinary_user(MiB);
    deny_call(SYS_userfaultfd, EPERM, 0, UFFD_USER_MODE_ONLY, 0);
    expect_caching();
  });
}

TEST(UserfaultPolicy, DenialRunsUncachedAndSaysSoOnce) {
  in_fresh_process([] {
    deny_call(SYS_userfaultfd, EPERM);
    deny_device();
    expect_no_caching_because("userfaultfd: opening: Operation not permitted");
  });
}

TEST(UserfaultPolicy, AKernelThatFailsTheSelfTestRunsUncached) {
  in_fresh_process([] {
    deny_call(SYS_ioctl, EINVAL, 1, UINT32_MAX, UFFDIO_CONTINUE);
    expect_no_caching_because("this kernel does not tell registered memory");
  });
}

TEST(UserfaultPolicy, ANamedMonitorIsNotReplacedByAnother) {
  in_fresh_process([] {
    const ScopedSetting monitor("MR_MONITOR", "ummunotify");
    expect_no_caching_because("ummunotify: opening: No such file");
  });
}

TEST(AsRoot, TheDeviceNodeServesWhenTheSystemCallIsDenied) {
  in_fresh_process([] {
    deny_call(SYS_userfaultfd, EPERM);
    expect_caching();
  });
}

TEST(AsRoot, ThePlainFormServesWhenTheUserModeFlagIsUnknown) {
  in_fresh_process([] {
    deny_call(SYS_userfaultfd, EINVAL, 0, UFFD_USER_MODE_ONLY, UFFD_USER_MODE_ONLY);
    deny_device();
    expect_caching();
  });
}

TEST(Fork, ParentAndChildBothRunWhileOtherThreadsUseTheCache) {
  PinnedCache pinned;
  Buffer heap = pattern(100 * KiB, 1);
  const Room unaligned = Room(heap).subspan(101, 90 * KiB);
  const Pages huge(4 * MiB);
  ASSERT_EQ(madvise(huge.data(), huge.size(), MADV_HUGEPAGE), 0);
  fill(huge.room(), 2);
  const Room in_huge_page = huge.room().subspan(2 * MiB - 101, 64 * KiB);
  const Pages busy(page_size());
  const Background others(1, [&] {
    EXPECT_TRUE(pinned.cache->acquire(range_of(busy.room()), kForSending));
    madvise(busy.data(), busy.size(), MADV_DONTNEED);
  });

  for (int round = 0; round < 10; ++round) {
    ASSERT_TRUE(pinned.sends(unaligned) && pinned.sends(in_huge_page));
    const Buffer heap_at_fork = heap;
    Child child([&](const Line& parent) {
      parent.await();
      EXPECT_BYTES(heap, heap_at_fork);
      fill(heap, 3);
      heap = Buffer();
      fill(huge.room(), 4);
      EXPECT_EQ(munmap(huge.data(), huge.size()), 0);
    });
    EXPECT_TRUE(pinned.sends(unaligned) && pinned.sends(in_huge_page));
    child.signal();
    EXPECT_EQ(child.join(), 0);
  }
  EXPECT_GT(pinned.cache->statistics().hits, 0U);
}

TEST(Fork, AChildOpensACacheOfItsOwn) {
  PinnedCache inherited;
  Pages pages(64 * KiB);
  ASSERT_TRUE(inherited.sends(pages.room()));
  const std::uint64_t parents_epoch = process_epoch();
  Child child([&](const Line&) {
    PinnedCache own;
    EXPECT_TRUE(own.sends(pages.room()) && own.sends(pages.room()));
    pages.replace();
    EXPECT_TRUE(own.sends(pages.room()));
    EXPECT_EQ(own.cache->statistics().hits, 1U);
    EXPECT_GT(process_epoch(), parents_epoch + 1'000'000);
  });
  EXPECT_EQ(child.join(), 0);
  EXPECT_TRUE(inherited.sends(pages.room()));
  EXPECT_EQ(inherited.cache->statistics().hits, 1U);
}

TEST(Fork, AChildThatKeepsTheDescriptorBlocksNoLaterRelease) {
  Pages pages(page_size());
  auto watched = MemoryWatch::start(range_of(pages.room()), true);
  ASSERT_TRUE(watched);
  const pid_t without_handlers = _Fork();
  if (without_handlers == 0) {
    sleep(30);
    _exit(0);
  }
  ASSERT_GT(without_handlers, 0);
  watched.reset();
  pages.replace();
  EXPECT_EQ(waitpid(without_handlers, nullptr, WNOHANG), 0) << "the release waited for the child to end";
  kill(without_handlers, SIGKILL);
  waitpid(without_handlers, nullptr, 0);
}

}  // namespace
}  // namespace weft::test
