// A refused RMA or atomic operation fails alone, changes nothing, and leaves the target running.
#include <sys/mman.h>

#include "api/suite.hpp"

namespace weft::test {
namespace {

class Protection : public Pair {
 protected:
  ~Protection() override {
    EXPECT_TRUE(a.quiet());
    EXPECT_TRUE(b.quiet());
  }

  Op add(Remote at, bool fetch) {
    const Op context = a.op();
    POST(fetch
             ? fi_fetch_atomic(a.ep(), &operand, 1, nullptr, &result, nullptr, to_b, at.address, at.key,
                               FI_UINT64, FI_SUM, context)
             : fi_atomic(a.ep(), &operand, 1, nullptr, to_b, at.address, at.key, FI_UINT64, FI_SUM, context));
    return context;
  }
  void expect_refused(Remote at, std::size_t size, int error, Where where = Where()) {
    Buffer local = pattern(size, 1);
    EXPECT_EQ(expect_failure(a, a.write(to_b, local, at, 0), error, where).flags, FI_RMA | FI_WRITE);
    EXPECT_EQ(expect_failure(a, a.read(to_b, local, at), error, where).flags, FI_RMA | FI_READ);
    if (size == sizeof operand && at.address % size == 0) {
      for (const bool fetch : {false, true}) expect_failure(a, add(at, fetch), error, where);
    }
    pass_message(a, b);
  }

  std::uint64_t operand = 1;
  std::uint64_t result = 0;
  Buffer memory = Buffer(kLarge + 128, kGuard);
  /// Guard bytes lie on both sides, within the same pages.
  Room inner = Room(memory).subspan(64, kLarge);
};

TEST_F(Protection, UnknownKeyIsRefusedWithItsCause) {
  const Region region = b.expose(inner, FI_REMOTE_READ | FI_REMOTE_WRITE, 1);
  for (const std::size_t size : kProtocolSizes) expect_refused({0, 2}, size, FI_EACCES);
  EXPECT_NE(expect_failure(a, add({0, 2}, true), FI_EACCES).detail, "");
  EXPECT_TRUE(holds_only(memory, kGuard));
}

TEST_F(Protection, RangeEndsAtItsLastByteAndOffsetsDoNotWrap) {
  const Region region = b.expose(inner);
  for (int use = 0; use < 2; ++use) {
    for (const std::size_t size : kProtocolSizes) {
      for (const std::uint64_t offset : {kLarge - size + 1, kLarge + 3, 0 - size, std::size_t{0} - 8,
                                         std::size_t{1} << 32, std::size_t{1} << 63}) {
        SCOPED_TRACE(testing::Message() << size << " bytes at " << offset);
        expect_refused(region.start + offset, size, FI_EACCES);
      }
    }
    std::uint8_t last = 0;
    a.done(a.read(to_b, bytes_of(last), region.start + (kLarge - 1)));
    EXPECT_EQ(last, kGuard);
  }
  EXPECT_TRUE(holds_only(memory, kGuard));
}

TEST_F(Protection, EachKeyGrantsItsOwnRightsWhateverElseCoversTheRange) {
  std::array<std::uint64_t, 3> rights{FI_SEND | FI_RECV | FI_READ | FI_WRITE, FI_REMOTE_READ,
                                      FI_REMOTE_WRITE};
  for (int order = 0; order < 2; ++order) {
    std::vector<Region> regions;
    for (const std::uint64_t access : rights) regions.push_back(b.expose(inner, access));
    for (std::size_t index = 0; index < 2 * rights.size(); ++index) {
      const std::uint64_t access = rights[index % 3];
      const Remote at = regions[index % 3].start;
      const Buffer before = memory;
      Buffer local = pattern(kMedium, index);
      EXPECT_EQ(a.wait(a.write(to_b, local, at)).err, access == FI_REMOTE_WRITE ? 0 : FI_EACCES);
      EXPECT_EQ(a.wait(a.read(to_b, local, at)).err, access == FI_REMOTE_READ ? 0 : FI_EACCES);
      EXPECT_EQ(a.wait(add(at, false)).err, access == FI_REMOTE_WRITE ? 0 : FI_EACCES);
      expect_failure(a, add(at, true), FI_EACCES);
      EXPECT_TRUE(access == FI_REMOTE_WRITE || memory == before);
      EXPECT_TRUE(access == FI_REMOTE_READ || holds_pattern(local, index));
    }
    std::reverse(rights.begin(), rights.end());
  }
}

TEST_F(Protection, ClosedKeyIsDeadEvenForWritesAlreadyPosted) {
  for (const std::size_t size : kProtocolSizes) {
    Region region = b.expose(inner);
    learn_key(a, b, region);
    const Buffer data = pattern(size, 1);
    const Op racing = a.write(to_b, data, region.start);
    region.mr.reset();
    std::fill(memory.begin(), memory.end(), kGuard);
    const int error = a.wait(racing).err;
    EXPECT_TRUE(error == 0 || error == FI_EACCES) << error;
    expect_refused(region.start, size, FI_EACCES);
    EXPECT_TRUE(holds_only(memory, kGuard));
  }
}

TEST_F(Protection, RegionMayCloseAndVanishUnderATransfer) {
  Buffer local(2 * MiB);
  for (const bool reading : {false, true}) {
    for (int turns = 0; turns < 4; ++turns) {
      Pages pages(local.size());
      Region region = b.expose(pages.room());
      const Op operation = reading ? a.read(to_b, local, region.start) : a.write(to_b, local, region.start);
      for (int turn = 0; turn < turns; ++turn) drive();
      region.mr.reset();
      pages.protect(0, pages.size(), PROT_NONE);
      const int error = a.wait(operation).err;
      EXPECT_TRUE(error == 0 || error == FI_EACCES) << error;
      pass_message(a, b);
    }
  }
}

TEST_F(Protection, HoleInARangeFailsOnlyWhatTouchesIt) {
  const std::size_t page = page_size();
  Pages pages(3 * page);
  must(munmap(pages.data() + page, page));
  const Region region = b.expose(pages.room());
  // Keeps later mappings, such as the link's own, out of the hole.
  ASSERT_NE(
      mmap(pages.data() + page, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
      MAP_FAILED);
  expect_refused(region.start + page, 8, FI_EFAULT);
  expect_refused(region.start, 3 * page, FI_EFAULT);
  const Buffer data = pattern(page, 2);
  a.done(a.write(to_b, data, region.start + 2 * page));
  EXPECT_BYTES(pages.room().last(page), data);
}

TEST_F(Protection, PagesThatGoAwayUnderAUsedKeyFailTheOperation) {
  Pages pages(4 * page_size());
  const Region region = b.expose(pages.room());
  a.fetch_add(to_b, region.start, 1);
  learn_key(a, b, region);
  ASSERT_NE(mmap(pages.data(), pages.size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
            MAP_FAILED);
  pass_message(b, a);
  expect_refused(region.start, 8, FI_EFAULT);
  expect_refused(region.start, pages.size(), FI_EFAULT);
}

TEST_F(Protection, WriteToReadOnlyPagesFails) {
  Pages pages(page_size());
  pages.protect(0, pages.size(), PROT_READ);
  const Region region = b.expose(pages.room());
  const Buffer data = pattern(8, 1);
  expect_failure(a, a.write(to_b, data, region.start), FI_EFAULT);
  expect_failure(a, add(region.start, true), FI_EFAULT);
  EXPECT_TRUE(holds_only(pages.room(), 0));
}

TEST_F(Protection, NeighboursOfARefusedWriteAllSucceed) {
  const Region good = b.expose(inner);
  Region stale = b.expose(inner);
  learn_key(a, b, good);
  learn_key(a, b, stale);
  stale.mr.reset();
  const Buffer data = pattern(20 * kEager, 1);
  std::vector<Op> refused;
  std::vector<Op> accepted;
  for (std::size_t offset = 0; offset < data.size(); offset += kEager) {
    const View piece = View(data).subspan(offset, kEager);
    if (offset % (4 * kEager) == kEager)
      refused.push_back(a.write(to_b, piece, stale.start, FI_REMOTE_CQ_DATA));
    if (offset % (4 * kEager) == 2 * kEager) refused.push_back(a.write(to_b, piece, stale.start));
    accepted.push_back(a.write(to_b, piece, good.start + offset));
    accepted.push_back(a.tsend(to_b, {}, offset));
  }
  for (const Op operation : refused) expect_failure(a, operation, FI_EACCES);
  for (const Op operation : accepted) a.done(operation);
  for (std::size_t offset = 0; offset < data.size(); offset += kEager)
    EXPECT_EQ(b.done(b.trecv({}, 0, kAnyTag)).tag, offset);
  EXPECT_BYTES(inner.first(data.size()), data);
}

}  // namespace
}  // namespace weft::test
