#include "body_writer.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>

namespace weft::shm {

void BodyWriter::write_on_trial(std::byte* to, Bytes body) noexcept {
  const auto step = static_cast<std::size_t>(-until_trial_);
  const bool uncached = step % 2 != 0;
  // The fences keep the wait for other stores out of the time, and the wait for these in it.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const auto start = std::chrono::steady_clock::now();
  write(to, body, uncached);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const std::chrono::duration<float, std::nano> time = std::chrono::steady_clock::now() - start;
  costs_[uncached ? 1 : 0][step / 2] = time.count() / static_cast<float>(body.size());
  if (step + 1 != 2 * kTrialBodies) return;

  for (auto& costs : costs_) std::sort(costs.begin(), costs.end());
  uncached_ = costs_[0][kTrialBodies / 2] > kUncachedAdvantage * costs_[1][kTrialBodies / 2];
  until_trial_ = interval_ = std::min(2 * interval_, kLongestTrialInterval);
}

}  // namespace weft::shm
