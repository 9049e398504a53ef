#include "loan_judge.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace weft::shm {
namespace {

using Nanoseconds = std::chrono::duration<float, std::nano>;

}  // namespace

bool LoanJudge::resample(Clock::time_point now) noexcept {
  if (rules_.use != LoanRules::Use::where_faster || now < std::max(welcome_until_, rules_.paused_until)) {
    return false;
  }
  samples_left_ = kFrameSamples;
  frame_cost_ = std::numeric_limits<float>::max();
  return true;
}

void LoanJudge::note_frame(std::size_t size, Clock::time_point start, Clock::time_point end) noexcept {
  // The least, because interrupts and cold caches only ever add.
  frame_cost_ = std::min(frame_cost_, Nanoseconds(end - start).count() / static_cast<float>(size));
  if (--samples_left_ == 0) welcome_until_ = end + kSampleLife;
}

bool LoanJudge::welcomes(Clock::time_point now) noexcept {
  if (rules_.use == LoanRules::Use::always || now < welcome_until_) return true;
  if (samples_left_ == 0) resample(now);
  return false;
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
  const float saved = delivered ? std::max(1 - kLoanAdvantage * taken / in_frames, -kWorstLoan) : -1;
  savings_ = std::min(savings_ + saved, kMostSavings);
  if (savings_ > -kLoanAllowance) return;
  savings_ = 0;
  welcome_until_ = {};
  // Pauses add up, so that many channels lose no more of the time to trials than one does.
  rules_.paused_until =
      std::max(rules_.paused_until, end) +
      std::chrono::duration_cast<Clock::duration>(kLoansPaused * in_frames + kStallsPaused * taken);
}

}  // namespace weft::shm
