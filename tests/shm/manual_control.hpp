#pragma once

#include <list>

#include "fi/control.hpp"

namespace weft::shm::test {

/// A control thread whose handlers run, and whose time passes, only when the test says so.
class ManualControl final : public Control {
 public:
  /// Runs handlers until none is due. Throws if that never happens.
  void run();
  /// Lets time pass, running each timer when it is due.
  void advance(Clock::duration time);
  [[nodiscard]] bool has_pending_timer() const;

  std::unique_ptr<Subscription> watch(int descriptor, Handler handler) override;
  std::unique_ptr<Timer> timer(Handler handler) override;
  Clock::time_point now() const noexcept override { return now_; }
  void lock() noexcept override {}
  void unlock() noexcept override {}

 private:
  struct Item;
  [[nodiscard]] Clock::time_point next_due() const;

  Clock::time_point now_{std::chrono::hours(1)};
  std::list<Item*> items_;
};

bool readable(int descriptor, std::chrono::milliseconds wait = {});

}  // namespace weft::shm::test
