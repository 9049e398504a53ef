#pragma once

#include <functional>
#include <string>

namespace weft::bench {

/// How the two workers talk while the clock is stopped.
class Control {
 public:
  virtual ~Control() = default;

  [[nodiscard]] virtual bool leads() const = 0;
  /// Returns what the other worker passed to the same call. Calls `progress` while it waits; without one, it
  /// should use as little of the processor as it can.
  virtual std::string exchange(const std::string& bytes, const std::function<void()>& progress) = 0;
};

enum class Waiting { kSpin, kYield, kSleep };
inline Waiting waiting = Waiting::kSpin;

void give_way();

/// Every loop that waits calls this once a turn.
inline void relax() {
  if (waiting != Waiting::kSpin) [[unlikely]] {
    give_way();
  }
}

}  // namespace weft::bench
