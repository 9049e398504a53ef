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

bool RegionView::probe(std::size_t offset, std::size_t size, bool writing) const noexcept {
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

void RegionView::start_watching() noexcept {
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

bool RegionView::vouched_for() noexcept {
  if (watches_.empty()) {
    if (probes_until_watching_-- != 0) return false;
    probes_until_watching_ = kProbesBetweenWatches;
    start_watching();
  }
  const std::uint64_t epoch = process_epoch();
  if (!std::all_of(watches_.begin(), watches_.end(), [](const auto& watch) { return watch->intact(); })) {
    watches_.clear();
  }
  if (!watches_.empty()) vouched_at_ = epoch;
  return !watches_.empty();
}

RegionView* RegionViews::copy_from_table(std::uint64_t key) {
  const std::optional<Region> region = table.find(key);
  if (!region) return nullptr;
  views_.reserve_one();
  auto* const view = new RegionView(*region);
  views_.append({key}, *view);
  return view;
}

bool RegionViews::forget(std::uint64_t key) noexcept {
  const std::unique_ptr<RegionView> view(known(key));
  if (!view) return false;
  with_watched_key_.erase(view.get());
  views_.erase({key}, *view);
  return view->asked_for_key;
}

void RegionViews::clear() noexcept {
  with_watched_key_.clear();
  views_.for_each([](Chain& view) { delete static_cast<RegionView*>(&view); });
  views_.clear();
}

const NativeKey* RegionViews::native_key(RegionView& view, RegistrationCache& cache) {
  if (!view.native_key && view.region.counter == nullptr) {
    std::unique_ptr<NativeKey> key = NativeKey::make(table, view.region, cache);
    if (key && !view.region.allocated) with_watched_key_.insert(&view);
    view.native_key = std::move(key);
    view.native_cache = &cache;
  }
  return view.native_cache == &cache ? view.native_key.get() : nullptr;
}

}  // namespace weft
