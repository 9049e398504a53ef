#include "mr/cache_ledger.hpp"

namespace weft {

CacheEntry::CacheEntry(std::shared_ptr<CacheShelf> owner, MemoryRange pages, Access rights)
    : access(rights), shelf(std::move(owner)) {
  range = place.range = pages;
  place.entry = this;
  collected = true;
}

CacheEntry::~CacheEntry() {
  if (monitor != nullptr) monitor->forget(*this);
}

/// Holds the lock, and destroys the entries that were discarded meanwhile once it has let go.
class CacheLedger::Change {
 public:
  explicit Change(CacheLedger& ledger) : ledger_(ledger) { ledger_.mutex_.lock(); }
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;
  ~Change() {
    ledger_.mutex_.unlock();
    discarded_.clear_and_dispose(std::default_delete<CacheEntry>());
  }

  /// Takes an entry out of the cache. Its users keep it until they finish.
  void retire(CacheEntry& entry) {
    uncharge(entry);
    entry.shelved = false;
    entry.shelf->places.erase(entry.place);
    entry.shelf->shortcuts.at(entry.place.range) = nullptr;
    if (entry.users != 0) return;
    ledger_.idle_.erase(ledger_.idle_.iterator_to(entry));
    discard(entry);
  }

  /// Returns the bytes freed.
  std::size_t evict_oldest() {
    CacheEntry& entry = ledger_.idle_.front();
    ++entry.shelf->statistics.evictions;
    retire(entry);
    return entry.range.size;
  }

  void uncharge(CacheEntry& entry) {
    if (!std::exchange(entry.charged, false)) return;
    ledger_.charged_.bytes -= entry.range.size;
    --ledger_.charged_.entries;
  }

  void discard(CacheEntry& entry) {
    if (entry.registration) entry.shelf->statistics.pinned_bytes -= entry.range.size;
    discarded_.push_back(entry);
  }

 private:
  CacheLedger& ledger_;
  EntryList discarded_;
};

CacheEntry* CacheLedger::find(CacheShelf& shelf, MemoryRange pages, Access access) noexcept {
  const std::lock_guard guard(mutex_);
  CacheEntry* entry = shelf.shortcuts.at(pages);
  if (entry == nullptr || !entry->place.range.covers(pages) || !entry->access.covers(access)) {
    const ShelfPlace* const place = shelf.places.find_covering(
        pages, [&](const ShelfPlace& candidate) { return candidate.entry->access.covers(access); });
    if (place == nullptr) return nullptr;
    entry = shelf.shortcuts.at(place->range) = place->entry;
  }
  if (entry->users++ == 0) idle_.erase(idle_.iterator_to(*entry));
  ++shelf.statistics.hits;
  return entry;
}

void CacheLedger::disown_hit(CacheShelf& shelf) noexcept {
  const std::lock_guard guard(mutex_);
  --shelf.statistics.hits;
}

void CacheLedger::release(CacheEntry& entry) noexcept {
  Change change(*this);
  if (--entry.users != 0) return;
  if (entry.shelved) {
    idle_.push_back(entry);
  } else {
    change.discard(entry);
  }
}

void CacheLedger::charge(CacheEntry& entry) noexcept {
  Change change(*this);
  while (charged_.entries >= limits_.entries || entry.range.size > limits_.bytes - charged_.bytes) {
    if (idle_.empty()) return;
    change.evict_oldest();
  }
  entry.charged = true;
  charged_.bytes += entry.range.size;
  ++charged_.entries;
}

void CacheLedger::admit(CacheEntry& entry) noexcept {
  Change change(*this);
  CacheShelf& shelf = *entry.shelf;
  ++shelf.statistics.misses;
  if (entry.registration) shelf.statistics.pinned_bytes += entry.range.size;
  // drop_stale() passes over an entry that is not yet shelved, but its mark was set before then.
  entry.shelved = entry.charged && entry.registration && !entry.stale;
  if (entry.shelved) {
    shelf.places.insert(entry.place);
    shelf.shortcuts.at(entry.place.range) = &entry;
  } else {
    change.uncharge(entry);
  }
}

bool CacheLedger::evict(std::size_t bytes) noexcept {
  Change change(*this);
  std::size_t freed = 0;
  while (freed < bytes && !idle_.empty()) freed += change.evict_oldest();
  return freed != 0;
}

void CacheLedger::drop_stale() noexcept {
  Monitor* const monitor = monitor_->if_started();
  if (monitor == nullptr || !monitor->has_uncollected()) return;
  Change change(*this);
  monitor->collect([&](Watch& watch) {
    auto& entry = static_cast<CacheEntry&>(watch);
    if (!entry.shelved) return;
    ++entry.shelf->statistics.invalidations;
    change.retire(entry);
  });
}

void CacheLedger::clear(CacheShelf& shelf) noexcept {
  Change change(*this);
  while (const ShelfPlace* const place = shelf.places.any()) change.retire(*place->entry);
}

CacheStatistics CacheLedger::statistics(const CacheShelf& shelf) noexcept {
  const std::lock_guard guard(mutex_);
  return shelf.statistics;
}

}  // namespace weft
