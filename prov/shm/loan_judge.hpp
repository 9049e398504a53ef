// Whether a channel's receiver asks for loans.
#pragma once

#include "loan_rules.hpp"
#include "tuning.hpp"

namespace weft::shm {

/// One copy beats two only in some placements, for some buffers: the kernel's copy is several times slower if
/// the sender has just written the source, or the two buffers are aligned differently. So the receiver times
/// long frames now and then, and asks for loans for as long as those take less.
class LoanJudge {
 public:
  explicit LoanJudge(LoanRules& rules) noexcept : rules_(rules) {}

  /// Whether to time the delivery of a frame of this size, for note_frame(). Seldom calls `now`.
  template <typename Now>
  [[nodiscard]] bool wants_sample(std::size_t size, Now now) noexcept {
    return size >= kLeastFragment &&
           (samples_left_ != 0 || (++long_frames_ % kFramesPerLook == 0 && resample(now())));
  }
  void note_frame(std::size_t size, Clock::time_point start, Clock::time_point end) noexcept;

  /// Whether a loan that comes now is welcome.
  [[nodiscard]] bool welcomes(Clock::time_point now) noexcept;
  void note_loan(std::size_t size, Clock::time_point start, Clock::time_point end, bool delivered) noexcept;

 private:
  bool resample(Clock::time_point now) noexcept;

  LoanRules& rules_;
  /// When frame_cost_ is too old to judge by. In the past while loans are not welcome.
  Clock::time_point welcome_until_;
  Clock::time_point last_loan_end_;
  /// Nanoseconds for each byte.
  float frame_cost_ = 0;
  /// The time that recent loans have saved, where 1 is the whole time of one.
  float savings_ = 0;
  unsigned samples_left_ = 0;
  unsigned long_frames_ = 0;
};

}  // namespace weft::shm
