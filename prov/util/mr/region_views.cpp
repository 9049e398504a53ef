#include "mr/region_views.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace weft {
namespace {

/// Starting a watch costs many probes, so a range that cannot be watched is not tried on every access.
constexpr unsigned kProbesBetweenWatches = 1024;

/// Has the kernel read one word, or add zero to it atomically, and so learns of a fault without a signal.
/// futex works on every kernel and under every system-call filter, unlike madvise and process_vm_readv.
bool touch(std::uintptr_t word, bool writing) {
  std::uint32_t nobody_waits_here = 0;
  const long result = writing
                          ? syscall(SYS_futex, &nobody_waits_here, FUTEX_WAKE_OP_PRIVATE, 0, 0L, word,
                                    FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0))
                          : syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, &nobody_waits_here, 0);
  return result >= 0 || errno == EAGAIN;
}

}  // namespace

bool RegionCopy::probe(std::size_t offset, std::size_t size, bool writing) const noexcept {
  const auto page = static_cast<std::uintptr_t>(getpagesize());
  bool reachable = true;
  region.memory.for_each_run(offset, size, [&](std::span<std::byte> run) {
    const auto start = reinterpret_cast<std::uintptr_t>(run.data());
    for (std::uintptr_t at = start & ~std::uintptr_t{3}; reachable && at < start + run.size();
         at = (at | (page - 1)) + 1) {
      reachable = touch(at, writing);
    }
  });
  return reachable;
}

void RegionCopy::start_watching() noexcept {
  try {
    region.memory.for_each_run(0, region.memory.size(), [&](std::span<std::byte> run) {
      const MemoryRange range{reinterpret_cast<std::uintptr_t>(run.data()), run.size()};
      watches_.push_back(MemoryWatch::start(range, region.access.remote_write));
    });
  } catch (const std::bad_alloc&) {
    watches_.clear();
  }
  if (std::find(watches_.begin(), watches_.end(), nullptr) != watches_.end()) watches_.clear();
}

bool RegionCopy::vouched_for() noexcept {
  if (watches_.empty()) {
    if (probes_until_watching_-- != 0) return false;
    probes_until_watching_ = kProbesBetweenWatches;
    start_watching();
  }
  if (!std::all_of(watches_.begin(), watches_.end(), [](const auto& watch) { return watch->intact(); })) {
    watches_.clear();
  }
  return !watches_.empty();
}

RegionView::RegionView(const Region& region)
    : key(region.key),
      base(region.base),
      serial(region.serial),
      copy(std::make_unique<RegionCopy>(region)),
      access(region.access),
      allocated_(region.allocated),
      one_piece_(region.memory.begins_with_run(region.memory.size())),
      counted_(region.counter != nullptr),
      start_(region.memory.start()),
      size_(region.memory.size()) {}

RegionView* RegionViews::copy_from_table(std::uint64_t key) {
  const std::optional<Region> region = table.find(key);
  if (!region) return nullptr;
  views_.reserve_one();
  RegionView& view = views_.slot_for(key);
  views_.fill(view, RegionView(*region));
  return &view;
}

bool RegionViews::forget(std::uint64_t key) noexcept {
  RegionView& view = views_.slot_for(key);
  if (!view.used()) return false;
  const bool asked_for_key = view.copy->asked_for_key;
  with_watched_key_.erase(view.copy.get());
  views_.erase(view);
  return asked_for_key;
}

void RegionViews::clear() noexcept {
  with_watched_key_.clear();
  views_.clear();
}

const NativeKey* RegionViews::native_key(RegionCopy& copy, RegistrationCache& cache) {
  if (!copy.native_key && copy.region.counter == nullptr) {
    std::unique_ptr<NativeKey> key = NativeKey::make(table, copy.region, cache);
    if (key && !copy.region.allocated) with_watched_key_.insert(&copy);
    copy.native_key = std::move(key);
    copy.native_cache = &cache;
  }
  return copy.native_cache == &cache ? copy.native_key.get() : nullptr;
}

}  // namespace weft
