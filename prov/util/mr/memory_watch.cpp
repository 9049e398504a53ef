#include "mr/memory_watch.hpp"

#include "mr/mappings.hpp"

namespace weft {
namespace {

/// The kernel answers nothing while any watched memory is being released. Losing a watch is dear, so this is
/// long; it only keeps a program that never stops releasing from holding us for ever.
constexpr std::chrono::seconds kPatience{2};

/// No process has mapped this much, so the monitor need not start to say so.
constexpr std::size_t kLargestRange = std::size_t{1} << 46;

}  // namespace

std::unique_ptr<MemoryWatch> MemoryWatch::start(MemoryRange range, bool writable) noexcept {
  const std::optional<MemoryRange> pages = whole_pages(range);
  if (!pages || pages->size > kLargestRange) return nullptr;
  try {
    std::unique_ptr<MemoryWatch> self(new MemoryWatch);
    self->watch_.range = *pages;
    Monitor* const monitor = self->holder_->start();
    if (monitor == nullptr || !monitor->watch(self->watch_, writable, Patience(kPatience))) return nullptr;
    self->monitor_ = monitor;
    return self;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

MemoryWatch::~MemoryWatch() {
  if (monitor_ != nullptr) monitor_->forget(watch_);
}

bool MemoryWatch::verify() noexcept { return monitor_->verify(watch_, Patience(kPatience)); }

}  // namespace weft
