#include "mr/region_table.hpp"

#include <rdma/fi_errno.h>

#include "base/text.hpp"

namespace weft {
namespace {

/// Pinning makes every page real, which a sparse range of addresses may be far too large for.
constexpr std::size_t kLargestUnallocatedPin = std::size_t{1} << 30;

}  // namespace

std::unique_ptr<NativeKey> NativeKey::make(RegionTable& table, const Region& region,
                                           RegistrationCache& cache) {
  const MemoryRange range{reinterpret_cast<std::uintptr_t>(region.memory.start()), region.memory.size()};
  if (range.size == 0 || !region.memory.begins_with_run(range.size)) return nullptr;

  auto key = std::make_unique<NativeKey>(table);
  if (!region.allocated) {
    if (range.size > kLargestUnallocatedPin) return nullptr;
    key->watch_ = MemoryWatch::start(range, region.access.remote_write);  // first, so that no event is missed
    if (!key->watch_) return nullptr;
  }
  key->registration_ = cache.enroll_for_application(range, region.access);
  if (!key->registration_) return nullptr;
  key->spot_ = key->registration_->remote;
  if (key->watch_) {
    const std::lock_guard guard(table.mutex_);
    if (!key->watch_->intact()) key->revoked_ = true;
    table.watched_keys_.insert(key.get());
  }
  return key->revoked() ? nullptr : std::move(key);
}

NativeKey::~NativeKey() {
  const std::lock_guard guard(table_.mutex_);
  table_.watched_keys_.erase(this);
}

void RegionTable::revoke_stale_keys() noexcept {
  const std::lock_guard guard(mutex_);
  std::erase_if(watched_keys_, [](NativeKey* key) {
    if (key->watch_->intact()) return false;
    key->registration_.reset();
    key->revoked_ = true;
    return true;
  });
}

std::uint64_t RegionTable::open(Region region, bool choose_key) {
  const std::lock_guard guard(mutex_);
  if (regions_.size() == limits::kRegions)
    refuse(FI_ENOSPC, "a domain holds at most {} regions", limits::kRegions);
  region.serial = ++last_serial_;
  if (choose_key) region.key = region.serial;
  if (!regions_.emplace(region.key, region).second) refuse(FI_ENOKEY, "key {:#x} is in use", region.key);
  return region.key;
}

void RegionTable::close(std::uint64_t key) noexcept {
  {
    const std::lock_guard guard(mutex_);
    regions_.erase(key);
  }
  refresh(key);
}

void RegionTable::bind(std::uint64_t key, Counter& counter) {
  {
    const std::lock_guard guard(mutex_);
    Region& region = regions_.at(key);
    if (region.counter != nullptr) refuse(FI_EINVAL, "the region with key {:#x} has a counter already", key);
    region.counter = &counter;
  }
  refresh(key);
}

void RegionTable::refresh(std::uint64_t key) noexcept {
  observers.for_each([&](Observer& observer) { observer.on_region_changed(key); });
}

std::optional<Region> RegionTable::find(std::uint64_t key) const noexcept {
  const std::lock_guard guard(mutex_);
  const auto found = regions_.find(key);
  return found == regions_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace weft
