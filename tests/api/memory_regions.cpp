// fi_mr(3): keys, addressing modes, and what a region may be made of.
#include <sys/mman.h>

#include "api/suite.hpp"

namespace weft::test {
namespace {

class Regions : public Pair {
 protected:
  static constexpr std::uint64_t kBoth = FI_REMOTE_READ | FI_REMOTE_WRITE;

  [[nodiscard]] fid_domain* domain() const { return b.domain()->domain.get(); }
  /// Writes a pattern at `remote` and reads it back.
  void write_and_read(Remote remote, std::size_t size, std::uint64_t seed) {
    Buffer data = pattern(size, seed);
    a.done(a.write(to_b, data, remote));
    fill(data, ~seed);
    a.done(a.read(to_b, data, remote));
    EXPECT_TRUE(holds_pattern(data, seed));
  }
};

TEST_F(Regions, CallerChoosesAnyKeyAndAddressesFromZero) {
  EXPECT_EQ(b.info().domain_attr->mr_mode, 0);
  EXPECT_EQ(b.info().domain_attr->mr_key_size, 8U);
  for (const std::uint64_t key : {0ULL, 1ULL, 1ULL << 32, 1ULL << 63, ~0ULL}) {
    Buffer memory(64, kGuard);
    const Region region = b.expose(Room(memory).subspan(3), kBoth, key);
    EXPECT_EQ(fi_mr_key(region.mr.get()), key);
    write_and_read({5, key}, 8, key);
    EXPECT_BYTES(View(memory).subspan(8, 8), pattern(8, key));
  }
}

TEST(RegionLifetime, ARegionKeepsItsDomainOpenWhicheverThreadsOpenAndCloseIt) {
  Domain domain;
  const Buffer memory(8);
  std::array<fid_mr*, 4> regions{};
  in_threads(regions.size(), [&](std::size_t key) {
    must(fi_mr_reg(domain.domain.get(), memory.data(), memory.size(), FI_SEND, 0, key, 0, &regions[key],
                   nullptr));
  });
  for (fid_mr* region : regions) {
    ASSERT_EQ(fi_close(&domain.domain->fid), -FI_EBUSY);
    must(fi_close(&region->fid));
  }
  EXPECT_EQ(fi_close(&domain.domain.release()->fid), 0);
}

TEST_F(Regions, EachModeThatTheCallerOffersIsGrantedAndWorks) {
  for (const int mode :
       std::initializer_list<int>{FI_MR_SCALABLE, FI_MR_BASIC, FI_MR_VIRT_ADDR, FI_MR_ALLOCATED,
                                  FI_MR_PROV_KEY, FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY}) {
    SCOPED_TRACE(mode);
    Node origin({.mr_mode = mode});
    Node target({.mr_mode = mode});
    const int granted = target.info().domain_attr->mr_mode;
    EXPECT_TRUE(granted == mode || (mode == FI_MR_SCALABLE && granted == 0)) << granted;
    Buffer memory(kMedium + 8);
    const Region region = target.expose(memory);
    for (std::uint64_t round = 0; round < 2; ++round) {
      const Buffer data = pattern(kMedium, round);
      origin.done(origin.write(origin.peer(target), data, region.start + 8));
      EXPECT_BYTES(View(memory).subspan(8), data);
      EXPECT_EQ(origin.fetch_add(origin.peer(target), region.start, 1), round);
      expect_failure(origin, origin.write(origin.peer(target), data, region.start + ~0ULL), FI_EACCES);
    }
  }
}

TEST_F(Regions, ProviderKeysIgnoreTheRequestAndAreNotReused) {
  const Node node({.mr_mode = FI_MR_PROV_KEY});
  const Buffer memory(8);
  const Region first = node.expose(memory, kBoth, 7);
  const std::uint64_t closed = node.expose(memory, kBoth, 7).start.key;
  EXPECT_NE(closed, first.start.key);
  EXPECT_NE(node.expose(memory, kBoth, 7).start.key, closed);
}

TEST_F(Regions, KeyInUseIsRefusedAndAClosedKeyServesOtherMemoryAtOnce) {
  std::array memories{Buffer(kMedium), Buffer(kMedium), Buffer(kMedium)};
  for (std::size_t round = 0; round < memories.size(); ++round) {
    const Region region = b.expose(memories[round], kBoth, 42);
    fid_mr* second = nullptr;
    EXPECT_EQ(fi_mr_reg(domain(), memories[0].data(), 8, kBoth, 0, 42, 0, &second, nullptr), -FI_ENOKEY);
    write_and_read(region.start, kMedium, round);
  }
  for (std::size_t round = 0; round < memories.size(); ++round)
    EXPECT_TRUE(holds_pattern(memories[round], round));
}

TEST_F(Regions, KeysBelongToTheDomainAndServeAllItsEndpoints) {
  Node sibling({}, b.domain());
  std::uint64_t theirs = 0;
  std::uint64_t ours = 0;
  const Region region = b.expose(bytes_of(theirs), kBoth, 1);
  const Region namesake = a.expose(bytes_of(ours), kBoth, 1);
  EXPECT_EQ(a.fetch_add(to_b, region.start, 1), 0U);
  EXPECT_EQ(a.fetch_add(a.peer(sibling), region.start, 1), 1U);
  EXPECT_EQ(ours, 0U);
}

TEST_F(Regions, PiecesFormOneRange) {
  Buffer memory(3 * kMedium, kGuard);
  const Room late = Room(memory).subspan(2 * kMedium);
  const Room early = Room(memory).first(kMedium);
  const std::array<iovec, 3> pieces{{{late.data(), kMedium}, {nullptr, 0}, {early.data(), kMedium}}};
  for (const bool by_attributes : {false, true}) {
    const fi_mr_attr attr{
        .mr_iov = pieces.data(), .iov_count = 3, .access = kBoth, .requested_key = 1, .context = &memory};
    fid_mr* opened = nullptr;
    must(by_attributes ? fi_mr_regattr(domain(), &attr, 0, &opened)
                       : fi_mr_regv(domain(), pieces.data(), 3, kBoth, 0, 1, 0, &opened, &memory));
    const Handle<fid_mr> mr(opened);
    EXPECT_EQ(mr->fid.context, &memory);
    write_and_read({0, 1}, 2 * kMedium, by_attributes);
    const Buffer expected = pattern(2 * kMedium, by_attributes);
    EXPECT_BYTES(late, View(expected).first(kMedium));
    EXPECT_BYTES(early, View(expected).last(kMedium));
    write_and_read({kMedium - 4, 1}, 8, 9);
    EXPECT_TRUE(holds_only(View(memory).subspan(kMedium, kMedium), kGuard));
    expect_failure(a, a.write(to_b, expected, {1, 1}), FI_EACCES);
  }
}

TEST_F(Regions, WholeAddressSpaceCanBeExposed) {
  fid_mr* opened = nullptr;
  must(fi_mr_reg(domain(), nullptr, UINTPTR_MAX, kBoth, 0, 1, 0, &opened, nullptr));
  const Handle<fid_mr> mr(opened);
  for (const std::size_t size : kProtocolSizes) {
    Buffer memory(size);
    const Remote at{reinterpret_cast<std::uintptr_t>(memory.data()), 1};
    EXPECT_EQ(a.fetch_add(to_b, at, 1), 0U);
    write_and_read(at, size, 1);
    EXPECT_TRUE(holds_pattern(memory, 1));
  }
  Buffer local(8);
  expect_failure(a, a.read(to_b, local, {0, 1}), FI_EFAULT);
}

TEST_F(Regions, RangeMayBeBackedAfterItIsRegistered) {
  Pages pages(16 * page_size());
  pages.protect(0, pages.size(), PROT_NONE);
  const Region region = b.expose(pages.room());
  expect_failure(a, a.write(to_b, Buffer(8), region.start, FI_INJECT), FI_EFAULT);
  pages.replace();
  write_and_read(region.start, pages.size(), 1);
  EXPECT_TRUE(holds_pattern(pages.room(), 1));
}

TEST_F(Regions, WritesFollowReplacedPagesOnceThePeerIsTold) {
  Pages pages(16 * page_size());
  const Region region = b.expose(pages.room());
  for (std::uint64_t round = 0; round < 4; ++round) {
    for (const std::size_t size : {std::size_t{8}, pages.size()}) {
      write_and_read(region.start, size, round);
      EXPECT_TRUE(holds_pattern(pages.room().first(size), round));
    }
    if (round % 2 == 0) {
      pages.replace();
    } else {
      must(madvise(pages.data(), pages.size(), MADV_DONTNEED));
    }
    if (round == 2) must(fi_mr_refresh(region.mr.get(), nullptr, 0, 0));
    pass_message(b, a);
  }
}

TEST_F(Regions, MessagesFollowReplacedPages) {
  Pages source(kLarge);
  Pages sink(kLarge);
  for (std::uint64_t round = 0; round < 3; ++round) {
    fill(source.room(), round);
    const Op receive = b.trecv(sink.room(), 1);
    a.done(a.tsend(to_b, source.room(), 1));
    b.done(receive);
    EXPECT_TRUE(holds_pattern(sink.room(), round));
    source.replace();
    sink.replace();
  }
}

TEST_F(Regions, ReadOnlyPagesCanBeSentWrittenFromAndRead) {
  Pages constant(kLarge);
  fill(constant.room(), 1);
  constant.protect(0, kLarge, PROT_READ);
  Buffer room(kLarge);
  const Op receive = a.trecv(room, 1);
  b.done(b.tsend(to_a, constant.room(), 1));
  a.done(receive);
  EXPECT_BYTES(room, constant.room());

  const Region readable = b.expose(constant.room(), FI_REMOTE_READ);
  const Region writable = a.expose(room);
  for (int use = 0; use < 2; ++use) {
    fill(room, 2);
    a.done(a.read(to_b, room, readable.start));
    EXPECT_BYTES(room, constant.room());
    fill(room, 2);
    b.done(b.write(to_a, constant.room(), writable.start));
    EXPECT_BYTES(room, constant.room());
  }
}

TEST_F(Regions, LocalDescriptorsAreAccepted) {
  Buffer data = pattern(kLarge, 1);
  Buffer room(kLarge);
  const Region source = a.expose(data, FI_SEND | FI_WRITE);
  const Region sink = b.expose(room, FI_RECV | FI_REMOTE_WRITE);
  const std::array contexts{a.op(), b.op()};
  POST(fi_recv(b.ep(), room.data(), kLarge, fi_mr_desc(sink.mr.get()), to_a, contexts[1]));
  POST(fi_send(a.ep(), data.data(), kLarge, fi_mr_desc(source.mr.get()), to_b, contexts[0]));
  a.done(contexts[0]);
  b.done(contexts[1]);
  EXPECT_BYTES(room, data);
}

TEST_F(Regions, RawKeyMapsToAUsableKey) {
  std::uint64_t word = 5;
  const Region region = b.expose(bytes_of(word));
  std::array<std::uint8_t, 8> raw{};
  Remote remote;
  std::size_t size = 0;
  EXPECT_EQ(fi_mr_raw_attr(region.mr.get(), &remote.address, raw.data(), &size, 0), -FI_ETOOSMALL);
  ASSERT_EQ(size, raw.size());
  must(fi_mr_raw_attr(region.mr.get(), &remote.address, raw.data(), &size, 0));
  must(fi_mr_map_raw(a.domain()->domain.get(), remote.address, raw.data(), size, &remote.key, 0));
  EXPECT_EQ(a.fetch_add(to_b, remote, 1), 5U);
  EXPECT_EQ(fi_mr_unmap_key(a.domain()->domain.get(), remote.key), 0);
}

TEST_F(Regions, BadRequestsAreRefused) {
  Buffer memory(64);
  const std::vector<iovec> pieces = cut(memory, b.info().domain_attr->mr_iov_limit + 1);
  fid_mr* mr = nullptr;
  EXPECT_EQ(fi_mr_regv(domain(), pieces.data(), pieces.size(), kBoth, 0, 1, 0, &mr, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_mr_reg(domain(), memory.data(), SIZE_MAX, kBoth, 0, 1, 0, &mr, nullptr), -FI_EINVAL);
  EXPECT_EQ(fi_mr_reg(domain(), memory.data(), 64, kBoth, 0, 1, FI_RMA_PMEM, &mr, nullptr), -FI_EBADFLAGS);
  const fi_mr_attr device{.mr_iov = pieces.data(), .iov_count = 1, .access = kBoth, .iface = FI_HMEM_CUDA};
  EXPECT_EQ(fi_mr_regattr(domain(), &device, FI_HMEM_DEVICE_ONLY, &mr), -FI_EBADFLAGS);
}

}  // namespace
}  // namespace weft::test
