#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace weft::bench {

using Duration = std::chrono::duration<double, std::nano>;

class Stopwatch {
 public:
  [[nodiscard]] Duration elapsed() const { return std::chrono::steady_clock::now() - start_; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Takes so many steps, and returns the time that counts. Only the leader's is used.
using Run = std::function<Duration(std::size_t steps)>;

/// The measuring loop. The step is inlined into it.
template <typename Step>
Run repeat(Step step) {
  return [step](std::size_t steps) {
    const Stopwatch watch;
    while (steps-- != 0) step();
    return watch.elapsed();
  };
}

/// For a step that returns the part of its time that counts.
template <typename Step>
Run add_up(Step step) {
  return [step](std::size_t steps) {
    Duration total{};
    while (steps-- != 0) total += step();
    return total;
  };
}

/// The same sequence in both workers, cheap enough to draw on the clock.
class Random {
 public:
  std::uint32_t below(std::size_t limit) {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<std::uint32_t>((state_ >> 32) * limit >> 32);
  }

 private:
  std::uint64_t state_ = 1;
};

}  // namespace weft::bench
