#include "worker/board.hpp"

#include <fcntl.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <random>

#include "worker/protocol.hpp"
#include "worker/timing.hpp"

namespace weft::bench {

Mapping share_memory(Control& control, std::size_t length) {
  std::string name;
  int file = -1;
  if (control.leads()) {
    name = "/weft-bench-" + std::to_string(getpid()) + "-" + std::to_string(std::random_device()());
    file = static_cast<int>(check_errno(shm_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600), "shm_open"));
    check_errno(ftruncate(file, static_cast<off_t>(length)), "ftruncate");
  }
  const std::string offered = control.exchange(name, {});
  if (!control.leads()) file = shm_open(offered.c_str(), O_RDWR, 0);
  const bool peer_has_it = !control.exchange(file < 0 ? "" : "open", {}).empty();
  if (control.leads()) shm_unlink(name.c_str());
  if (file < 0) return {};
  Mapping memory = peer_has_it ? map_memory(length, file) : Mapping();
  close(file);
  return memory;
}

struct Board::Shared {
  // One line for each direction, and two apart because processors fetch lines in pairs.
  struct alignas(128) Line {
    std::atomic<std::uint64_t> turn;
  };
  Line lines[2];
  sem_t wake_up;
};

Board::Board(Control& control) : memory_(share_memory(control, sizeof(Shared))), leads_(control.leads()) {
  if (memory_ && leads_) check_errno(sem_init(&shared().wake_up, 1, 0), "sem_init");
  control.exchange({}, {});
}

Board::Shared& Board::shared() const { return *static_cast<Shared*>(memory_.get()); }

double Board::time_cache_line() {
  constexpr int kRoundTrips = 32;
  auto& mine = shared().lines[leads_].turn;
  auto& theirs = shared().lines[!leads_].turn;
  std::array<double, 7> trials;
  for (double& trial : trials) {
    const Stopwatch watch;
    // Relaxed: the lines publish nothing but themselves.
    for (int i = 0; i < kRoundTrips; ++i) {
      const std::uint64_t turn = ++turn_;
      if (leads_) mine.store(turn, std::memory_order_relaxed);
      while (theirs.load(std::memory_order_relaxed) != turn) {
      }
      if (!leads_) mine.store(turn, std::memory_order_relaxed);
    }
    trial = watch.elapsed().count() / (2 * kRoundTrips);
  }
  std::sort(trials.begin(), trials.end());
  return trials[trials.size() / 2];
}

void Board::wake_follower() { check_errno(sem_post(&shared().wake_up), "sem_post"); }

void Board::sleep_until_woken() {
  while (sem_wait(&shared().wake_up) != 0) require(errno == EINTR, "sem_wait failed");
}

}  // namespace weft::bench
