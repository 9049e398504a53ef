#include "worker/session.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

namespace weft::bench {
namespace {

void report_batch(const std::string& placement, Duration time, double cache_line) {
  Report{Report::Type::kBatch,
         placement + ' ' + std::to_string(time.count()) + ' ' + std::to_string(cache_line)}
      .send();
}

}  // namespace

void give_way() {
  if (waiting == Waiting::kYield) {
    sched_yield();
    return;
  }
  // Among busy strangers a yield costs a whole time slice, whereas a sleeper is soon run again.
  static unsigned turns = 0;
  if (++turns % 64 == 0) usleep(1);
}

bool Session::serve(const std::function<void(const Case&)>& run_case) {
  try {
    for (std::string line; !(line = next_order()).empty();) {
      order_ = Order::from_line(line);
      // The driver cuts off a case, but it may be unable to kill a worker behind a launcher.
      alarm(order_.limit_seconds + 2);
      const Case& chosen = find_case(order_.case_name);
      take_position(chosen);
      discarded_ = operations_ = 0;
      run_case(chosen);
      barrier();
      progress_ = {};
      alarm(0);
      if (leads())
        Report{Report::Type::kDone, std::to_string(discarded_) + ' ' + std::to_string(operations_)}.send();
    }
    return true;
  } catch (const Unsupported& reason) {
    Report{Report::Type::kUnsupported, reason.what()}.send();
  } catch (const std::exception& error) {
    Report{Report::Type::kFailed, error.what()}.send();
  }
  return false;
}

// Both workers sleep between cases, so that another pair can be measured meanwhile.
std::string Session::next_order() {
  if (!leads()) {
    if (board_) board_.sleep_until_woken();
    return exchange({});
  }
  std::string line;
  std::getline(std::cin, line);
  if (board_) board_.wake_follower();
  exchange(line);
  return line;
}

void Session::take_position(const Case& chosen) {
  const bool shared_core = chosen.kind == Kind::kSharedCore;
  if (shared_core && !board_) throw Unsupported("the processes are on different hosts");
  waiting = order_.yield ? Waiting::kSleep : shared_core ? Waiting::kYield : Waiting::kSpin;
  if (order_.yield) return;
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(order_.cpus[leads() || shared_core ? 0 : 1], &cpus);
  check_errno(sched_setaffinity(0, sizeof cpus, &cpus), "pin to the processor that --cpus names");
}

void Session::measure(const Workload& workload) {
  constexpr double kMostGrowth = 64;
  constexpr int kFewestBatches = 2;
  const Duration target = std::chrono::duration<double, std::milli>(order_.batch_milliseconds);
  // Slow cases, and those whose batches keep being discarded, settle for fewer batches.
  const Duration patience = 10 * order_.batches * target;
  const Stopwatch watch;
  std::size_t steps = 1;
  int kept = 0;
  while (true) {
    const std::string told = exchange(std::to_string(steps));
    if (!leads()) steps = std::stoul(told);
    if (steps == 0) return;
    const Batch batch = run_batch(workload, steps);
    if (!leads()) continue;

    if (batch.taken >= target / 2) {
      if (report_if_steady(batch, steps * workload.operations)) {
        ++kept;
      } else {
        ++discarded_;
      }
    }
    const double growth = std::min(target / batch.taken, kMostGrowth);
    steps = std::max<std::size_t>(1, static_cast<std::size_t>(static_cast<double>(steps) * growth + 0.5));
    if (kept == order_.batches || (kept >= kFewestBatches && watch.elapsed() > patience)) steps = 0;
  }
}

Session::Batch Session::run_batch(const Workload& workload, std::size_t steps) {
  const auto time_cache_line = [&] {
    barrier();
    return board_ && waiting == Waiting::kSpin ? board_.time_cache_line() : 0;
  };
  if (workload.incoming) workload.incoming->clear();
  barrier();
  // One step off the clock puts the caches back as the workload itself leaves them.
  workload.run(1);
  if (workload.incoming) workload.incoming->clear_ends();

  Batch batch{};
  batch.line_before = time_cache_line();
  far_ = batch.line_before >= order_.far_nanoseconds;
  const Stopwatch watch;
  batch.counted = workload.run(steps);
  batch.taken = watch.elapsed();
  batch.line_after = time_cache_line();

  if (workload.incoming) require(workload.incoming->holds(peer_pattern()), "the payload arrived damaged");
  if (workload.verify) workload.verify();
  operations_ += (steps + 1) * workload.operations;
  return batch;
}

bool Session::report_if_steady(const Batch& batch, std::size_t operations) const {
  constexpr double kMostDrift = 1.5;
  const double least = std::min(batch.line_before, batch.line_after);
  const double most = std::max(batch.line_before, batch.line_after);
  const bool far = least >= order_.far_nanoseconds;
  if (most > least * kMostDrift || (most >= order_.far_nanoseconds) != far) return false;
  const char* const placement = !board_ ? "remote" : most == 0 ? "any" : far ? "far" : "near";
  report_batch(placement, batch.counted / static_cast<double>(operations), (least + most) / 2);
  return true;
}

void Session::report_once(Duration time) const {
  if (leads()) report_batch(board_ ? "any" : "remote", time, 0);
}

Buffer Session::payload(std::size_t size, std::size_t offset) const {
  Buffer buffer(size, offset);
  buffer.fill(own_pattern());
  return buffer;
}

}  // namespace weft::bench
