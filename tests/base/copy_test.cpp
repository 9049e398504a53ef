// The copy loops at every alignment, and the prefaulting of new buffers.
#include "base/copy.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <thread>
#include <vector>

#include "base/copy_contest.hpp"
#include "base/pieces.hpp"

namespace weft {
namespace {

using Buffer = std::vector<std::byte>;

Buffer random_bytes(std::size_t size, std::mt19937_64& random) {
  Buffer bytes(size);
  std::generate(bytes.begin(), bytes.end(), [&] { return static_cast<std::byte>(random() | 1); });
  return bytes;
}

TEST(Copy, EachLoopMovesExactlyItsRange) {
  constexpr std::size_t kLargest = 20'000;
  constexpr std::size_t kMargin = 128;
  std::mt19937_64 random(1);
  const Buffer bytes = random_bytes(kLargest + kMargin, random);
  for (std::size_t turn = 0; turn < 3000; ++turn) {
    const std::size_t size = turn < 1500 ? turn : random() % kLargest;
    const std::size_t skipped = random() % 64;
    // Of the exact size, so that a sanitizer sees a read past its end.
    const Buffer source(bytes.data(), bytes.data() + skipped + size);
    for (const auto copy : {copy_bytes, copy_message, copy_from_afar, copy_uncached}) {
      const std::size_t place = random() % kMargin;
      Buffer target(size + 2 * kMargin);
      Buffer expected = target;
      std::copy_n(source.data() + skipped, size, expected.data() + place);
      copy(target.data() + place, source.data() + skipped, size);
      ASSERT_EQ(std::memcmp(target.data(), expected.data(), target.size()), 0)
          << size << " bytes at " << place;
    }
  }
}

std::size_t slow_way = 0;
std::array<int, 2> turns{};

template <std::size_t kWay>
void dawdle(std::byte* /*to*/, const std::byte* /*from*/, std::size_t /*size*/) noexcept {
  ++turns[kWay];
  if (kWay == slow_way) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

TEST(Copy, AContestFollowsWhicheverWayIsFaster) {
  CopyContest contest;
  for (const std::size_t slow : {0, 1, 0}) {
    slow_way = slow;
    turns = {};
    for (int copy = 0; copy < 20'000; ++copy) contest.copy({dawdle<0>, dawdle<1>}, nullptr, nullptr, 1);
    EXPECT_LT(turns[slow], turns[1 - slow] / 10);
  }
}

TEST(Copy, TheFirstFragmentOfALongMessageBringsTheNewPagesOfThatMessageOnly) {
  const auto page = static_cast<std::size_t>(getpagesize());
  constexpr std::size_t kPages = 16;
  constexpr std::size_t kMessagePages = 16 * kPages;
  std::mt19937_64 random(1);
  const Buffer fragment = random_bytes(kPages * page, random);
  std::vector<unsigned char> present(2 * kMessagePages);
  const std::size_t length = present.size() * page;
  void* const pages = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(pages, MAP_FAILED);
  madvise(pages, length, MADV_NOHUGEPAGE);

  const std::size_t message = std::min(kMessagePages * page, std::size_t{1} << 20);
  Pieces(pages, length).write_fragment(0, fragment, 0, message);
  ASSERT_EQ(mincore(pages, length, present.data()), 0);
  EXPECT_EQ(std::count_if(present.begin(), present.end(), [](unsigned char state) { return state & 1; }),
            message / page);
  EXPECT_EQ(std::memcmp(pages, fragment.data(), fragment.size()), 0);
  munmap(pages, length);
}

}  // namespace
}  // namespace weft
