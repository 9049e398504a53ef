#include "base/copy_contest.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>

namespace weft {

void CopyContest::copy_on_trial(const Ways& ways, std::byte* to, const std::byte* from,
                                std::size_t size) noexcept {
  const auto step = static_cast<std::size_t>(-until_trial_);
  // The fences keep the wait for other stores out of the time, and the wait for these in it.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const auto start = std::chrono::steady_clock::now();
  (step % 2 != 0 ? ways.rival : ways.usual)(to, from, size);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const std::chrono::duration<float, std::nano> time = std::chrono::steady_clock::now() - start;
  costs_[step % 2][step / 2] = time.count() / static_cast<float>(size);
  if (step + 1 != 2 * kTrialCopies) return;

  for (auto& costs : costs_) std::sort(costs.begin(), costs.end());
  rival_leads_ = costs_[0][kTrialCopies / 2] > ways.margin * costs_[1][kTrialCopies / 2];
  until_trial_ = interval_ = std::min(2 * interval_, kLongestInterval);
}

}  // namespace weft
