// Whether a channel's receiver asks for loans.
#pragma once

#include <boost/container/static_vector.hpp>

#include "loan_rules.hpp"
#include "tuning.hpp"

namespace weft::shm {

/// One copy beats two only in some placements, and the kernel's copy is several times slower if the buffers
/// are aligned differently or the receiver has read its own. So the receiver times long frames now and then,
/// and asks for loans for as long as those take less.
class LoanJudge {
 public:
  explicit LoanJudge(LoanRules& rules) noexcept : rules_(rules) {}

  /// Whether to time the delivery of a frame of this size, for note_frame().
  [[nodiscard]] bool wants_sample(std::size_t size) noexcept {
    return size >= kLeastFragment && ++long_frames_ % kFramesPerSample == 0 &&
           rules_.use == LoanRules::Use::where_faster;
  }
  void note_frame(std::size_t size, Clock::time_point start, Clock::time_point end) noexcept;

  /// Whether a loan that comes now is welcome.
  [[nodiscard]] bool welcomes(Clock::time_point now) const noexcept {
    return rules_.use == LoanRules::Use::always || (welcome_ && now < expiry_);
  }
  void note_loan(std::size_t size, Clock::time_point start, Clock::time_point end, bool delivered) noexcept;

 private:
  LoanRules& rules_;
  Clock::time_point sampled_at_;
  /// When frame_cost_ is too old to judge by.
  Clock::time_point expiry_;
  Clock::time_point last_loan_end_;
  /// Nanoseconds for each byte.
  float frame_cost_ = 0;
  /// How much more time loans may lose, in the units of kLoanAllowance. What they save refills it.
  float allowance_ = kLoanAllowance;
  /// Towards the next frame_cost_.
  boost::container::static_vector<float, kFrameSamples> samples_;
  unsigned long_frames_ = 0;
  /// Until expiry_.
  bool welcome_ = false;
};

}  // namespace weft::shm
