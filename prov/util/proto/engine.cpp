#include "proto/engine.hpp"

#include <algorithm>

#include "proto/lifecycle.hpp"
#include "proto/receive.hpp"

namespace weft {

Engine::Engine(Control& control, RegionTable& table, const EngineOptions& chosen)
    : options(chosen), regions(table), timer_(control.timer([this] {
        tick_due_ = true;
        needs_tending = true;
        alarm.raise();
        alarm_raised_ = true;
      })) {}

Engine::~Engine() {
  timer_.reset();
  // The links go first: until then they may touch the memory that tasks have pinned.
  for (Lane* lane : lanes()) lane->link.reset();
  regions.clear();
  drop_receives(*this);
  drop_connections(*this);
}

void Engine::start_polling(Link& link) noexcept {
  *std::find_if(polled.begin(), polled.end(),
                [&](Link* other) { return other == nullptr || other == &link; }) = &link;
}

void Engine::flush() noexcept {
  for (auto next = busy.begin(); next != busy.end();) {
    Connection& connection = *next++;
    if (connection.flush()) connection.Hook<Busy>::unlink();
  }
}

void Engine::request_tick() noexcept {
  if (!std::exchange(tick_requested_, true)) timer_->start(kTick);
}

void Engine::tend() noexcept {
  needs_tending = false;
  if (closing) return;
  if (tick_due_.exchange(false)) {
    tick_requested_ = false;
    ++ticks;
    expire_cancelled(*this);
    contact_awaited_peers(*this);
    if (on_tick) on_tick();
  }
  mourn_peers(*this);
}

void Engine::wake() noexcept {
  armed = false;
  alarm.raise();
  alarm_raised_ = true;  // after the raise, or a clear could come between and leave it raised for good
}

bool Engine::prepare_to_sleep() noexcept {
  if (alarm_raised_.exchange(false)) alarm.clear();
  flush();  // the links must know what is blocked before they are armed
  armed = true;
  bool idle = !needs_tending;
  for (Link* const* link = polled.data(); *link != nullptr; ++link) idle = (*link)->arm() && idle;
  // This caller may leave before the work is done, and it has used up the wake-up that other sleepers need.
  if (!idle) wake();
  return idle;
}

Bytes Engine::gather_runs(const Pieces& buffer, std::size_t offset, std::size_t size) noexcept {
  const Bytes run = buffer.run(offset, size);
  if (run.size() == size || run.size() >= kScratchSize) return run;
  const std::span packed(scratch.data(), std::min(size, kScratchSize));
  buffer.read(offset, packed);
  return packed;
}

}  // namespace weft
