#include "mr/monitor.hpp"

#include <exception>
#include <utility>

namespace weft {

bool Monitor::watch(Watch& watch, bool writable, Patience patience) noexcept {
  try {
    if (!subscribe(watch, writable, patience)) return false;
  } catch (const std::exception&) {
    return false;
  }
  settle();  // earlier events concern the earlier owners of these addresses
  {
    const std::lock_guard guard(mutex_);
    watch.indexed = !watch.stale;
    if (watch.indexed) watches_.insert(watch);
  }
  // An unmapping since the subscription would have found nothing in the index.
  if (verify(watch, patience)) return true;
  forget(watch);
  return false;
}

void Monitor::forget(Watch& watch) noexcept {
  unsubscribe(watch);
  const std::lock_guard guard(mutex_);
  if (std::exchange(watch.indexed, false)) watches_.erase(watch);
  watch.uncollected.unlink();
}

bool Monitor::verify(Watch& watch, Patience patience) noexcept {
  Finding finding = inspect(watch);
  while (finding == Finding::busy && intact(watch) && patience.wait()) finding = inspect(watch);
  if (finding == Finding::changed) {
    const std::lock_guard guard(mutex_);
    invalidate(watch);
  }
  // In this order: a release that the inspection no longer sees under way has had its event read.
  return finding == Finding::unchanged && intact(watch);
}

void Monitor::invalidate(Watch& watch) noexcept {
  watch.stale = true;
  if (!std::exchange(watch.indexed, false)) return;
  watches_.erase(watch);
  if (!watch.collected) return;
  uncollected_.push_back(watch);
  has_uncollected_ = true;
}

void Monitor::invalidate(MemoryRange range) noexcept {
  while (Watch* const watch = watches_.find_overlapping(range)) invalidate(*watch);
}

void Monitor::catch_up() noexcept {
  const std::uint64_t activity = activity_;
  await_events(activity);
  const std::lock_guard guard(mutex_);
  digest_events();
  if (activity > digested_) digested_ = activity;
}

}  // namespace weft
