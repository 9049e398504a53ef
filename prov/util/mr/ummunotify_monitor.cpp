#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <span>

#include "base/process.hpp"
#include "base/text.hpp"
#include "mr/mappings.hpp"
#include "mr/monitor.hpp"
#include "mr/process_monitor.hpp"
#include "mr/ummunotify.hpp"

namespace weft {
namespace {

using Counter = std::atomic<std::uint64_t>;

/// Opened once and never closed: process_epoch() may read its counter at any time, and a new counter would
/// repeat the values of the old.
struct Device {
  Device() {
    void* const page = mmap(nullptr, page_size(), PROT_READ, MAP_SHARED, descriptor.get(), 0);
    if (page == MAP_FAILED) throw_errno("mapping its counter");
    counter = static_cast<const Counter*>(page);
  }

  Descriptor descriptor{open(ummunotify::kPath, O_RDONLY | O_NONBLOCK | O_CLOEXEC), "opening"};
  const Counter* counter = nullptr;
  /// Events carry pointers that only their own monitor may follow.
  std::atomic<bool> in_use{false};
};

/// Needs no thread and no inspection: the driver counts every kind of release before the pages go, and queues
/// events without waiting for a reader.
class UmmunotifyMonitor final : public Monitor {
 public:
  explicit UmmunotifyMonitor(Device& device) : Monitor(*device.counter), device_(device) {
    if (device_.in_use.exchange(true)) refuse(EBUSY, "the previous monitor is still stopping");
  }
  ~UmmunotifyMonitor() override { device_.in_use = false; }

  void test() {
    const ScratchPage page;
    Watch trial;
    trial.range = page.range();
    if (!watch(trial, true, Patience())) refuse(ENOTSUP, "the device does not accept a range");
    page.replace();
    const bool reported = !intact(trial);
    forget(trial);
    if (!reported) refuse(ENOTSUP, "the device does not report an unmapping");
  }

 private:
  static std::uint64_t cookie(const Watch& watch) { return reinterpret_cast<std::uintptr_t>(&watch); }

  bool subscribe(Watch& watch, bool writable, Patience& /*patience*/) override {
    ummunotify::Region region{.start = watch.range.start, .end = watch.range.end(), .cookie = cookie(watch)};
    const std::lock_guard guard(subscribing_);
    return !mappings_.watchable(watch.range, writable).empty() &&
           ioctl(device_.descriptor.get(), ummunotify::kRegisterRegion, &region) == 0;
  }

  /// This drops the region's queued event, so no cookie is read after its watch has gone.
  void unsubscribe(Watch& watch) noexcept override {
    std::uint64_t region = cookie(watch);
    ioctl(device_.descriptor.get(), ummunotify::kUnregisterRegion, &region);
  }

  void digest_events() noexcept override {
    std::array<ummunotify::Event, 32> events;
    for (;;) {
      const ssize_t bytes = read(device_.descriptor.get(), events.data(), sizeof events);
      if (bytes <= 0) return;
      for (const auto& event : std::span(events.data(), static_cast<std::size_t>(bytes) / sizeof events[0])) {
        if (event.type == ummunotify::Event::kInvalidation) {
          invalidate(*reinterpret_cast<Watch*>(event.cookie_or_counter));
        }
      }
    }
  }

  Device& device_;
  std::mutex subscribing_;
  Mappings mappings_;
};

}  // namespace

std::unique_ptr<Monitor> start_ummunotify_monitor() {
  // A child's counter could repeat a value of its parent's, and inherited endpoints would then miss the fork.
  if (fork_generation() != 0) refuse(ENOTSUP, "not used in a fork child");
  static Device* const device = new Device;
  auto monitor = std::make_unique<UmmunotifyMonitor>(*device);
  monitor->test();
  process_epoch_source = device->counter;
  return monitor;
}

}  // namespace weft
