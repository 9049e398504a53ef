#include "mr/registration_cache.hpp"

#include <cerrno>

#include "base/process.hpp"
#include "mr/cache_ledger.hpp"
#include "mr/mappings.hpp"
#include "mr/memory_watch.hpp"

namespace weft {
namespace {

/// How long to wait for other threads' releases to end. Registering afresh costs about as much.
constexpr std::chrono::microseconds kHitPatience{200};

}  // namespace

const Registration* Pin::get() const noexcept {
  return entry_ != nullptr ? entry_->registration.get() : nullptr;
}

void Pin::release() noexcept {
  if (entry_->shelf->pins_pages) {
    entry_->shelf->ledger.release(*entry_);
  } else {
    delete entry_;
  }
}

std::shared_ptr<RegistrationCache> RegistrationCache::of(std::shared_ptr<Registrar> registrar) {
  check_monitor_setting();
  const std::shared_ptr<CacheLedger> ledger = shared_in_process<CacheLedger>();
  // Outlives the lock, because dropping the last reference to a cache deregisters.
  std::vector<std::shared_ptr<RegistrationCache>> open;
  const std::lock_guard guard(process_lock());
  std::erase_if(ledger->caches, [](const auto& cache) { return cache.expired(); });
  for (const auto& known : ledger->caches) {
    const auto& cache = open.emplace_back(known.lock());
    if (cache && cache->shelf_->registrar == registrar) return cache;
  }
  std::shared_ptr<RegistrationCache> cache(new RegistrationCache(std::move(registrar)));
  ledger->caches.push_back(cache);
  return cache;
}

RegistrationCache::RegistrationCache(std::shared_ptr<Registrar> registrar)
    : ledger_(shared_in_process<CacheLedger>()),
      shelf_(new CacheShelf{*ledger_, registrar, registrar->pins_pages()}) {}

RegistrationCache::~RegistrationCache() { ledger_->clear(*shelf_); }

Pin RegistrationCache::acquire(MemoryRange range, Access access) noexcept {
  // No more than the pages that the caller touches: a neighbour may be being discarded, and that event comes
  // before its pages go.
  const std::optional<MemoryRange> pages = whole_pages(range);
  if (!pages) return {};
  if (Pin pin = find(*pages, access)) return pin;
  return create(range, *pages, access);
}

std::unique_ptr<Registration> RegistrationCache::enroll_for_application(MemoryRange range,
                                                                        Access access) noexcept {
  drop_stale();
  return enroll(range, access, Purpose::application);
}

void RegistrationCache::drop_stale() noexcept { ledger_->drop_stale(); }

CacheStatistics RegistrationCache::statistics() const { return ledger_->statistics(*shelf_); }

Pin RegistrationCache::find(MemoryRange pages, Access access) noexcept {
  if (!shelf_->pins_pages) return {};
  drop_stale();
  Pin pin(ledger_->find(*shelf_, pages, access));
  if (!pin || pin.entry_->monitor->verify(*pin.entry_, Patience(kHitPatience))) return pin;
  ledger_->disown_hit(*shelf_);
  drop_stale();
  return {};
}

Pin RegistrationCache::create(MemoryRange range, MemoryRange pages, Access access) noexcept {
  Pin pin(new (std::nothrow) CacheEntry(shelf_, pages, access));
  if (!pin) return {};
  CacheEntry& entry = *pin.entry_;

  // Watch first, so that no release can fall between the pinning and the watching.
  Monitor* const monitor =
      shelf_->pins_pages && ledger_->could_hold(pages.size) ? ledger_->monitor().start() : nullptr;
  if (monitor != nullptr && monitor->watch(entry, false, Patience(kHitPatience))) {
    entry.monitor = monitor;
    ledger_->charge(entry);
  }
  entry.registration = enroll(entry.monitor != nullptr ? pages : range, access, Purpose::message);
  if (shelf_->pins_pages) ledger_->admit(entry);
  return entry.registration ? std::move(pin) : Pin();
}

std::unique_ptr<Registration> RegistrationCache::enroll(MemoryRange range, Access access,
                                                        Purpose purpose) noexcept {
  for (;;) {
    std::unique_ptr<Registration> registration = shelf_->registrar->enroll(range, access, purpose);
    if (registration || errno != ENOMEM) return registration;
    if (!ledger_->evict(range.size)) break;
  }
  report_pin_shortage(range.size);
  errno = ENOMEM;
  return nullptr;
}

}  // namespace weft
