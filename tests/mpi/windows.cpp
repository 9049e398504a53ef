// One-sided communication.
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <functional>

#include "cases.hpp"

namespace weft::test::mpi {
namespace {

/// Zeroed memory on every rank. Windows that MPI allocates itself would bypass libfabric within a host.
class Window {
 public:
  Window(bool dynamic, bool locking)
      : memory(kCounts[3]), dynamic_(dynamic), locking_(locking), bases_(ranks()) {
    const auto size = static_cast<MPI_Aint>(memory.size() * sizeof(int));
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    // Without it, MPIs derived from MPICH never hand atomics to libfabric within a host.
    MPI_Info_set(info, "disable_shm_accumulate", "true");
    if (dynamic) {
      MPI_Win_create_dynamic(info, MPI_COMM_WORLD, &handle);
      MPI_Win_attach(handle, memory.data(), size);
      MPI_Aint base = 0;
      MPI_Get_address(memory.data(), &base);
      MPI_Allgather(&base, 1, MPI_AINT, bases_.data(), 1, MPI_AINT, MPI_COMM_WORLD);
    } else {
      MPI_Win_create(memory.data(), size, 1, info, MPI_COMM_WORLD, &handle);
    }
    MPI_Info_free(&info);
  }
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window() {
    MPI_Barrier(MPI_COMM_WORLD);
    if (dynamic_) MPI_Win_detach(handle, memory.data());
    MPI_Win_free(&handle);
  }

  [[nodiscard]] MPI_Aint base(int target) const { return bases_[target]; }

  /// Collective. When it returns, all that any rank did in `operations` is complete.
  void epoch(int target, const std::function<void()>& operations) const {
    if (locking_) {
      MPI_Barrier(MPI_COMM_WORLD);
      MPI_Win_lock(MPI_LOCK_SHARED, target, 0, handle);
      operations();
      MPI_Win_unlock(target, handle);
      MPI_Barrier(MPI_COMM_WORLD);
    } else {
      MPI_Win_fence(MPI_MODE_NOPRECEDE, handle);
      operations();
      MPI_Win_fence(MPI_MODE_NOSUCCEED, handle);
    }
  }

  Numbers memory;
  MPI_Win handle = MPI_WIN_NULL;

 private:
  bool dynamic_;
  bool locking_;
  std::vector<MPI_Aint> bases_;
};

void on_each_kind_of_window(const std::function<void(Window&)>& body) {
  for (const bool dynamic : {false, true}) {
    for (const bool locking : {false, true}) {
      Window window(dynamic, locking);
      body(window);
    }
  }
}

void put_and_get_move_every_size() {
  on_each_kind_of_window([](Window& window) {
    const int target = right();
    for (const int count : kCounts) {
      const Numbers sent = numbers(count, rank() + count % 7);
      window.epoch(target, [&] {
        MPI_Put(sent.data(), count, MPI_INT, target, window.base(target), count, MPI_INT, window.handle);
      });
      REQUIRE(Numbers(window.memory.begin(), window.memory.begin() + count) ==
              numbers(count, left() + count % 7));
      Numbers got(count);
      window.epoch(target, [&] {
        MPI_Get(got.data(), count, MPI_INT, target, window.base(target), count, MPI_INT, window.handle);
      });
      REQUIRE(got == sent);
    }
  });
}

void accumulate_adds_every_ranks_share() {
  on_each_kind_of_window([](Window& window) {
    const int count = kCounts[1];
    const Numbers share = numbers(count, 1);
    window.epoch(0, [&] {
      MPI_Accumulate(share.data(), count, MPI_INT, 0, window.base(0), count, MPI_INT, MPI_SUM, window.handle);
    });
    for (int index = 0; rank() == 0 && index < count; ++index)
      REQUIRE(window.memory[index] == share[index] * ranks());
  });
}

void fetch_and_op_hands_out_each_ticket_once() {
  on_each_kind_of_window([](Window& window) {
    constexpr int kEach = 10;
    const std::int64_t one = 1;
    std::vector<std::int64_t> mine(kEach);
    window.epoch(0, [&] {
      for (std::int64_t& ticket : mine)
        MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, window.base(0), MPI_SUM, window.handle);
    });
    std::vector<std::int64_t> all(mine.size() * ranks());
    MPI_Allgather(mine.data(), kEach, MPI_INT64_T, all.data(), kEach, MPI_INT64_T, MPI_COMM_WORLD);
    for (int ticket = 0; ticket < kEach * ranks(); ++ticket)
      REQUIRE(std::count(all.begin(), all.end(), ticket) == 1);
  });
}

void compare_and_swap_has_one_winner() {
  on_each_kind_of_window([](Window& window) {
    const std::int64_t vacant = 0;
    const std::int64_t claim = rank() + 1;
    std::int64_t seen = -1;
    window.epoch(0, [&] {
      // Open MPI 4.1 crashes, before it calls libfabric, when a rank swaps in its own window.
      if (rank() == 0) return;
      MPI_Compare_and_swap(&claim, &vacant, &seen, MPI_INT64_T, 0, window.base(0), window.handle);
    });
    int winner = window.memory[0];
    MPI_Bcast(&winner, 1, MPI_INT, 0, MPI_COMM_WORLD);
    REQUIRE(winner != 0);
    REQUIRE(rank() == 0 || seen == (winner == claim ? vacant : winner));
  });
}

void exclusive_lock_protects_a_read_and_write() {
  constexpr int kEach = 10;
  Window window(false, true);
  for (int turn = 0; turn < kEach; ++turn) {
    int value = 0;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.handle);
    MPI_Get(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, window.handle);
    MPI_Win_flush(0, window.handle);
    ++value;
    MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, window.handle);
    MPI_Win_unlock(0, window.handle);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  REQUIRE(rank() != 0 || window.memory[0] == kEach * ranks());
}

/// Needs FI_WEFT_PROGRESS=auto. The origin tells the target through a file, because the target makes no MPI
/// call.
void put_while_the_target_sleeps(int lock_assertions) {
  const char* const asleep = "target-asleep";
  const char* const unlocked = "origin-unlocked";
  const auto announce = [](const char* file) { std::fclose(std::fopen(file, "w")); };
  const auto await = [](const char* file) {
    for (int nap = 0; std::remove(file) != 0; ++nap) {
      REQUIRE(nap < 3000);
      usleep(10'000);
    }
  };
  Window window(false, true);
  const Numbers sent = numbers(kCounts[3], 1);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank() == 0) {
    await(asleep);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, lock_assertions, window.handle);
    MPI_Put(sent.data(), kCounts[3], MPI_INT, 1, 0, kCounts[3], MPI_INT, window.handle);
    MPI_Win_unlock(1, window.handle);
    announce(unlocked);
  } else if (rank() == 1) {
    announce(asleep);
    await(unlocked);
    REQUIRE(window.memory == sent);
  }
}

void lock_put_and_unlock_finish_while_the_target_sleeps() { put_while_the_target_sleeps(0); }

void unchecked_lock_put_and_unlock_finish_while_the_target_sleeps() {
  put_while_the_target_sleeps(MPI_MODE_NOCHECK);
}

constexpr Case kWindowCases[] = {
    CASE(put_and_get_move_every_size),
    CASE(accumulate_adds_every_ranks_share),
    CASE(fetch_and_op_hands_out_each_ticket_once),
    CASE(compare_and_swap_has_one_winner),
    CASE(exclusive_lock_protects_a_read_and_write),
};
constexpr Case kSleepingTargetCases[] = {CASE(lock_put_and_unlock_finish_while_the_target_sleeps)};
constexpr Case kUncheckedLockCases[] = {CASE(unchecked_lock_put_and_unlock_finish_while_the_target_sleeps)};

}  // namespace

std::span<const Case> window_cases() { return kWindowCases; }
std::span<const Case> sleeping_target_cases() { return kSleepingTargetCases; }
std::span<const Case> unchecked_lock_cases() { return kUncheckedLockCases; }

}  // namespace weft::test::mpi
