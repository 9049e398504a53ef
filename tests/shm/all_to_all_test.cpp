// Hundreds of unprivileged processes, with two endpoints each, all talk to each other at once.
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/mman.h>

#include <algorithm>
#include <filesystem>

#include "support/child.hpp"
#include "unprivileged.hpp"

namespace weft::shm::test {
namespace {

using namespace weft::test;

constexpr std::size_t kEndpointsEach = 2;
constexpr std::size_t kMostProcesses = 500;
constexpr std::size_t kMemoryBound = 16 * MiB;

/// What a launcher would tell the ranks. Shared by all of them.
struct Directory {
  std::array<std::array<std::uint8_t, 64>, kMostProcesses * kEndpointsEach> names;
};

/// Most go in the ring, and every eighth through the pool.
std::size_t size_of(std::size_t from, std::size_t to) { return (from + to) % 8 == 0 ? 3 * KiB : 24; }

struct Rank {
  Node node{{.caps = FI_TAGGED, .wait = FI_WAIT_FD}};
  std::deque<Buffer> sent;
  std::deque<Buffer> got;
  std::size_t pending = 0;
};

/// Sleeps whenever no endpoint has work.
void finish(std::array<Rank, kEndpointsEach>& ranks) {
  for (;;) {
    std::vector<pollfd> descriptors;
    bool busy = false;
    for (Rank& rank : ranks) {
      while (const std::optional<Completion> completion = rank.node.poll()) {
        if (completion->err != 0) fail("an operation failed: " + completion->detail);
        --rank.pending;
      }
      fid* queue = &rank.node.cq()->fid;
      must(fi_control(queue, FI_GETWAIT, &descriptors.emplace_back(pollfd{-1, POLLIN}).fd));
      busy = fi_trywait(rank.node.domain()->fabric.get(), &queue, 1) != 0 || busy;
    }
    if (std::all_of(ranks.begin(), ranks.end(), [](const Rank& rank) { return rank.pending == 0; })) return;
    if (!busy && poll(descriptors.data(), descriptors.size(), static_cast<int>(patience().count())) == 0) {
      fail("no wake-up came");
    }
  }
}

void expect_small_segments() {
  std::size_t segments = 0;
  for (const auto& descriptor : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed_meanwhile;
    if (!read_symlink(descriptor, closed_meanwhile).string().starts_with("/memfd:weft")) continue;
    struct stat status {};
    ASSERT_EQ(stat(descriptor.path().c_str(), &status), 0);
    EXPECT_LE(static_cast<std::size_t>(status.st_blocks) * 512, kMemoryBound);
    ++segments;
  }
  EXPECT_EQ(segments, kEndpointsEach);
}

void run_process(const Line& line, Directory& directory, std::size_t first, std::size_t endpoints) {
  drop_privileges();
  limit_descriptors(1024);
  std::array<Rank, kEndpointsEach> ranks;
  for (std::size_t index = 0; index < ranks.size(); ++index) {
    const Buffer name = ranks[index].node.name();
    std::copy(name.begin(), name.end(), directory.names[first + index].begin());
  }
  line.signal();
  line.sleep();

  for (std::size_t index = 0; index < ranks.size(); ++index) {
    Rank& rank = ranks[index];
    const std::size_t self = first + index;
    for (std::size_t step = 1; step < endpoints; ++step) {
      const std::size_t other = (self + step) % endpoints;
      const std::size_t size = size_of(self, other);
      rank.node.trecv(rank.got.emplace_back(size), other);
      rank.node.tsend(rank.node.insert(directory.names[other]),
                      rank.sent.emplace_back(pattern(size, self * endpoints + other)), self);
      rank.pending += 2;
    }
  }
  finish(ranks);
  for (std::size_t index = 0; index < ranks.size(); ++index) {
    const std::size_t self = first + index;
    for (std::size_t step = 1; step < endpoints; ++step) {
      EXPECT_TRUE(holds_pattern(ranks[index].got[step - 1], (self + step) % endpoints * endpoints + self));
    }
  }
  line.signal();
  line.sleep();
  expect_small_segments();
  line.say(testing::Test::HasFailure());
  line.sleep();
}

TEST(AllToAll, HundredsOfUnprivilegedProcessesFinishInBoundedSharedMemory) {
  const char* const setting = std::getenv("WEFT_TEST_PROCESSES");
  const std::size_t count = setting != nullptr ? std::stoul(setting) : 300;
  ASSERT_LE(count, kMostProcesses);
  void* const shared =
      mmap(nullptr, sizeof(Directory), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(shared, MAP_FAILED);

  load_provider();
  std::deque<Child> processes;
  for (std::size_t index = 0; index < count; ++index) {
    processes.emplace_back([&](const Line& line) {
      run_process(line, *static_cast<Directory*>(shared), index * kEndpointsEach, count * kEndpointsEach);
    });
  }
  for (int barrier = 0; barrier < 2; ++barrier) {
    for (const Child& process : processes) process.sleep();
    for (const Child& process : processes) process.signal();
  }
  for (const Child& process : processes) EXPECT_FALSE(process.hear<bool>());
  for (const Child& process : processes) process.signal();
  for (Child& process : processes) EXPECT_EQ(process.join(), 0);
  munmap(shared, sizeof(Directory));
}

}  // namespace
}  // namespace weft::shm::test
