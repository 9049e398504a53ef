// Lengths and offsets beyond 31 and 32 bits.
#include <sys/mman.h>
#include <unistd.h>

#include "api/suite.hpp"

namespace weft::test {
namespace {

/// Gibibytes of addresses on little memory: one shared block is mapped again and again, except at the start
/// and around the 2 GiB and 4 GiB marks, where a length that wraps would show.
class Expanse {
 public:
  static constexpr std::size_t kBlock = 8 * MiB;

  explicit Expanse(std::size_t size) : size_(size), pages_((size / kBlock + 1) * kBlock) {
    const int block = memfd_create("expanse", MFD_CLOEXEC);
    must(ftruncate(block, kBlock));
    for (std::size_t offset = 0; offset < pages_.size(); offset += kBlock) {
      if (offset % (2 * GiB) == 0 || (offset + kBlock) % (2 * GiB) == 0) continue;
      if (mmap(pages_.data() + offset, kBlock, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE,
               block, 0) == MAP_FAILED)
        fail("mmap failed");
    }
    close(block);
  }

  [[nodiscard]] Room room() const { return pages_.room().first(size_); }
  /// Each stretch of distinct memory.
  [[nodiscard]] std::vector<Room> stretches() const {
    std::vector<Room> all{room().first(2 * kBlock)};
    for (std::size_t mark = 2 * GiB; mark < size_; mark += 2 * GiB) {
      all.push_back(room().subspan(mark - kBlock, std::min(2 * kBlock, size_ - mark + kBlock)));
    }
    return all;
  }
  void fill_with(std::uint64_t seed) const {
    for (const Room stretch : stretches()) fill(stretch, seed++);
  }
  void expect(std::uint64_t seed) const {
    for (const Room stretch : stretches()) EXPECT_TRUE(holds_pattern(stretch, seed++));
  }

 private:
  std::size_t size_;
  Pages pages_;
};

class HugeTransfer : public Pair {
 protected:
  void send(Node& receiver, std::size_t size) {
    const Expanse source(size);
    const Expanse sink(size);
    source.fill_with(1);
    const Op receive = receiver.trecv(sink.room(), 1);
    a.done(a.tsend(a.peer(receiver), source.room(), 1));
    EXPECT_EQ(receiver.done(receive).len, size);
    sink.expect(1);
  }
};

TEST_F(HugeTransfer, MessageJustOverTwoGibibytes) { send(b, 2 * GiB + 4099); }

TEST_F(HugeTransfer, MessageJustOverFourGibibytes) { send(b, 4 * GiB + 4099); }

TEST_F(HugeTransfer, MessageToSelfJustOverFourGibibytes) { send(a, 4 * GiB + 4099); }

TEST_F(HugeTransfer, WriteAndReadJustOverFourGibibytes) {
  const Expanse local(4 * GiB + 4099);
  const Expanse remote(4 * GiB + 4099);
  const Region region = b.expose(remote.room());
  local.fill_with(1);
  a.done(a.write(to_b, local.room(), region.start));
  remote.expect(1);
  remote.fill_with(10);
  a.done(a.read(to_b, local.room(), region.start));
  local.expect(10);

  Buffer tail(8);
  a.done(a.read(to_b, tail, region.start + 4 * GiB));
  EXPECT_BYTES(tail, remote.room().subspan(4 * GiB, 8));
}

}  // namespace
}  // namespace weft::test
