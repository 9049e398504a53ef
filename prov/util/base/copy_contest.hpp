#pragma once

#include <array>
#include <cstddef>

namespace weft {

/// Keeps to the faster of two ways to copy, by timing both now and then. Which one that is depends on the
/// processor's model, and on where a scheduler or hypervisor has put the other end just now.
class CopyContest {
 public:
  using Copy = void(std::byte* to, const std::byte* from, std::size_t size) noexcept;
  struct Ways {
    Copy& usual;
    Copy& rival;
    /// The rival must be this many times as fast.
    float margin = 1;
  };

  /// `ways` must always be the same. Copies of under some kilobytes cannot be timed.
  void copy(const Ways& ways, std::byte* to, const std::byte* from, std::size_t size) noexcept {
    if (--until_trial_ > 0) [[likely]] {
      (rival_leads_ ? ways.rival : ways.usual)(to, from, size);
    } else {
      copy_on_trial(ways, to, from, size);
    }
  }

  [[nodiscard]] bool rival_leads() const noexcept { return rival_leads_; }

 private:
  static constexpr int kFirstInterval = 8;
  static constexpr int kLongestInterval = 512;
  /// For each way. Odd, for the median.
  static constexpr std::size_t kTrialCopies = 3;

  void copy_on_trial(const Ways& ways, std::byte* to, const std::byte* from, std::size_t size) noexcept;

  /// Counts on below zero through a trial.
  int until_trial_ = kFirstInterval;
  int interval_ = kFirstInterval;
  /// This trial's nanoseconds for each byte: the usual way's, then the rival's.
  std::array<std::array<float, kTrialCopies>, 2> costs_{};
  bool rival_leads_ = false;
};

}  // namespace weft
