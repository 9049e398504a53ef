#include "loan_judge.hpp"

#include <algorithm>
#include <utility>

namespace weft::shm {
namespace {

using Nanoseconds = std::chrono::duration<float, std::nano>;

float cost_of(std::size_t size, Nanoseconds time) noexcept { return time.count() / static_cast<float>(size); }

}  // namespace

void LoanJudge::note_frame(std::size_t size, Clock::time_point start, Clock::time_point end) noexcept {
  if (start < std::max(expiry_, rules_.paused_until)) return;
  samples_.push_back(cost_of(size, end - start));
  if (samples_.size() != kFrameSamples) return;
  std::sort(samples_.begin(), samples_.end());
  frame_cost_ = samples_[kFrameSamples / 4];  // interrupts and cold caches only ever add
  samples_.clear();
  sampled_at_ = end;
  expiry_ = end + kSampleLife;
  welcome_ = frame_cost_ > rules_.best_cost || end >= rules_.doubted_at;
}

void LoanJudge::note_loan(std::size_t size, Clock::time_point start, Clock::time_point end,
                          bool delivered) noexcept {
  if (rules_.use == LoanRules::Use::always) return;
  Nanoseconds in_frames(frame_cost_ * static_cast<float>(size));
  Nanoseconds taken = end - start;
  if (const Nanoseconds gap = start - std::exchange(last_loan_end_, end); gap < in_frames / 2) {
    taken += gap;  // a stream of frames would have had none
  } else {
    in_frames += Nanoseconds(frame_cost_ * kLeastFragment);  // the first must be written before it is read
  }
  const float saved = delivered ? std::max(kGoodLoan - taken / in_frames, -kWorstLoan) : -1;
  if (delivered) rules_.best_cost = std::min(rules_.best_cost, cost_of(size, end - start));
  allowance_ = std::min(allowance_ + saved, kLoanAllowance);
  if (allowance_ > 0) {
    // Going back to frames for a sample would make the next loans slow again.
    expiry_ = std::min(end + kSampleLife, sampled_at_ + kLongestTrial);
    return;
  }
  allowance_ = kLoanAllowance;
  welcome_ = false;
  rules_.doubted_at = end + kBestLoanLife;
  // Pauses add up, so that many channels lose no more of the time to trials than one does.
  rules_.paused_until =
      std::max(rules_.paused_until, end) +
      std::chrono::duration_cast<Clock::duration>(kLoansPaused * in_frames + kStallsPaused * taken);
}

}  // namespace weft::shm
