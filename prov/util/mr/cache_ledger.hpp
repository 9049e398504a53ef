// The bookkeeping of all the registration caches of a process.
#pragma once

#include <sys/mman.h>

#include <boost/intrusive/list.hpp>
#include <memory>
#include <mutex>
#include <vector>

#include "base/hash.hpp"
#include "mr/cache_limits.hpp"
#include "mr/monitor.hpp"
#include "mr/process_monitor.hpp"
#include "mr/registration_cache.hpp"

namespace weft {

/// An entry's place on its shelf. Its Watch is the node of another tree.
struct ShelfPlace : IntervalNode {
  CacheEntry* entry = nullptr;
};

/// Remembers an entry by its first page, which spares most hits the walk down a tree that is in no CPU cache.
/// Entries that collide displace each other. Its memory becomes real only where it is used.
class Shortcuts {
 public:
  Shortcuts()
      : slots_(static_cast<CacheEntry**>(mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    if (slots_ == MAP_FAILED) throw std::bad_alloc();
  }
  Shortcuts(const Shortcuts&) = delete;
  ~Shortcuts() { munmap(slots_, kBytes); }

  [[nodiscard]] CacheEntry*& at(MemoryRange pages) noexcept { return slots_[mix(pages.start, 0) % kSlots]; }

 private:
  static constexpr std::size_t kSlots = std::size_t{1} << 20;
  static constexpr std::size_t kBytes = kSlots * sizeof(void*);
  CacheEntry** const slots_;
};

/// One cache's share of the ledger. Entries keep it, and so the registrar, alive: another cache's thread may
/// still be destroying one that it evicted when this cache closes.
struct CacheShelf {
  CacheLedger& ledger;
  const std::shared_ptr<Registrar> registrar;
  const bool pins_pages;
  /// All under the ledger's lock.
  IntervalTree<ShelfPlace> places;
  Shortcuts shortcuts;
  CacheStatistics statistics;
};

/// One registration. It is created with one user. Destroying it deregisters, so that is never done under a
/// lock.
struct CacheEntry : Watch, boost::intrusive::list_base_hook<> {
  CacheEntry(std::shared_ptr<CacheShelf> owner, MemoryRange pages, Access rights);
  ~CacheEntry();

  ShelfPlace place;
  Access access;
  /// Whether it counts against the limits, and whether lookups can find it.
  bool charged = false;
  bool shelved = false;
  std::uint32_t users = 1;
  /// Null unless it is being watched.
  Monitor* monitor = nullptr;
  std::shared_ptr<CacheShelf> shelf;
  std::unique_ptr<Registration> registration;
};

/// Thread-safe. Under its lock it only moves entries between intrusive containers.
class CacheLedger {
 public:
  /// Takes a reference to an entry with at least these pages and rights, which the caller must then verify.
  [[nodiscard]] CacheEntry* find(CacheShelf& shelf, MemoryRange pages, Access access) noexcept;
  /// Takes back the hit that find() counted.
  void disown_hit(CacheShelf& shelf) noexcept;
  void release(CacheEntry& entry) noexcept;

  [[nodiscard]] bool could_hold(std::size_t bytes) const noexcept {
    return limits_.entries != 0 && bytes <= limits_.bytes;
  }
  /// Counts a watched entry against the limits, evicting as needed, unless entries in use leave no room.
  void charge(CacheEntry& entry) noexcept;
  /// Records the outcome of a miss. A charged entry that is registered and still intact can be found from now
  /// on.
  void admit(CacheEntry& entry) noexcept;

  /// Evicts the least recently used idle entries, up to at least `bytes`. False if there were none.
  bool evict(std::size_t bytes) noexcept;
  void drop_stale() noexcept;
  void clear(CacheShelf& shelf) noexcept;
  [[nodiscard]] CacheStatistics statistics(const CacheShelf& shelf) noexcept;

  [[nodiscard]] ProcessMonitor& monitor() const noexcept { return *monitor_; }

  /// Under process_lock().
  std::vector<std::weak_ptr<RegistrationCache>> caches;

 private:
  using EntryList = boost::intrusive::list<CacheEntry>;
  class Change;

  const CacheLimits limits_ = CacheLimits::from_environment();
  const std::shared_ptr<ProcessMonitor> monitor_ = ProcessMonitor::hold();

  std::mutex mutex_;
  /// The least recently used first.
  EntryList idle_;
  CacheLimits charged_;
};

}  // namespace weft
