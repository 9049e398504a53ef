#include "manual_control.hpp"

#include <poll.h>

#include <algorithm>
#include <stdexcept>

namespace weft::shm::test {
namespace {

constexpr auto kNever = Control::Clock::time_point::max();

}  // namespace

/// A watch, or with a negative descriptor a timer.
struct ManualControl::Item final : Timer {
  Item(ManualControl& owner, int watched, Handler action)
      : control(owner), descriptor(watched), handler(std::move(action)) {
    control.items_.push_back(this);
  }
  ~Item() override { control.items_.remove(this); }
  void start(Clock::duration delay) noexcept override { due = control.now_ + delay; }
  void stop() noexcept override { due = kNever; }

  ManualControl& control;
  int descriptor;
  Handler handler;
  Clock::time_point due = kNever;
};

std::unique_ptr<Control::Subscription> ManualControl::watch(int descriptor, Handler handler) {
  return std::make_unique<Item>(*this, descriptor, std::move(handler));
}

std::unique_ptr<Control::Timer> ManualControl::timer(Handler handler) {
  return std::make_unique<Item>(*this, -1, std::move(handler));
}

void ManualControl::run() {
  for (int turn = 0; turn < 100'000; ++turn) {
    const auto found = std::find_if(items_.begin(), items_.end(), [this](const Item* item) {
      return item->descriptor < 0 ? item->due <= now_ : readable(item->descriptor);
    });
    if (found == items_.end()) return;
    Item& item = **found;
    items_.splice(items_.end(), items_, found);
    item.stop();
    const Handler handler = item.handler;  // it may destroy its item
    handler();
  }
  throw std::runtime_error("the control thread would spin");
}

Control::Clock::time_point ManualControl::next_due() const {
  Clock::time_point due = kNever;
  for (const Item* item : items_) due = std::min(due, item->due);
  return due;
}

bool ManualControl::has_pending_timer() const { return next_due() != kNever; }

void ManualControl::advance(Clock::duration time) {
  const Clock::time_point end = now_ + time;
  for (run(); now_ < end; run()) now_ = std::min(end, next_due());
}

bool readable(int descriptor, std::chrono::milliseconds wait) {
  pollfd watched{descriptor, POLLIN, 0};
  return poll(&watched, 1, static_cast<int>(wait.count())) == 1;
}

}  // namespace weft::shm::test
