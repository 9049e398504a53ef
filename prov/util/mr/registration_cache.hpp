// Keeps registrations for reuse, for as long as their pages stay at their addresses.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "fi/registrar.hpp"

namespace weft {

class CacheLedger;
struct CacheEntry;
struct CacheShelf;

/// A reference to a registration. It never outlives its cache.
class Pin {
 public:
  Pin() = default;
  Pin(Pin&& other) noexcept : entry_(std::exchange(other.entry_, nullptr)) {}
  Pin& operator=(Pin other) noexcept {
    std::swap(entry_, other.entry_);
    return *this;
  }
  ~Pin() {
    if (entry_ != nullptr) release();
  }

  /// Null if empty. Its range may start before, and end after, the one asked for.
  [[nodiscard]] const Registration* get() const noexcept;
  explicit operator bool() const noexcept { return entry_ != nullptr; }

 private:
  friend class RegistrationCache;
  explicit Pin(CacheEntry* entry) noexcept : entry_(entry) {}
  void release() noexcept;

  CacheEntry* entry_ = nullptr;
};

/// All zero for a registrar that pins no pages.
struct CacheStatistics {
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
  std::uint64_t invalidations = 0;
  std::uint64_t evictions = 0;
  /// Held now by what acquire() registered, cached or not.
  std::uint64_t pinned_bytes = 0;
};

/// Thread-safe. Limits and the order of eviction are shared by all the caches of a process.
class RegistrationCache {
 public:
  /// The one cache of `registrar`. Throws an Error for a bad setting. Starts no thread.
  static std::shared_ptr<RegistrationCache> of(std::shared_ptr<Registrar> registrar);

  RegistrationCache(const RegistrationCache&) = delete;
  RegistrationCache& operator=(const RegistrationCache&) = delete;
  ~RegistrationCache();

  /// A registration for Purpose::message with at least this range and these rights, cached if possible.
  /// Empty if the range cannot be registered even after evicting.
  [[nodiscard]] Pin acquire(MemoryRange range, Access access) noexcept;
  /// Exactly this range and these rights, never cached. Null, with errno set, if evicting does not help.
  [[nodiscard]] std::unique_ptr<Registration> enroll_for_application(MemoryRange range,
                                                                     Access access) noexcept;
  /// Deregisters idle entries whose pages have gone. Takes no lock if nothing has happened.
  void drop_stale() noexcept;
  [[nodiscard]] CacheStatistics statistics() const;

 private:
  explicit RegistrationCache(std::shared_ptr<Registrar> registrar);

  Pin find(MemoryRange pages, Access access) noexcept;
  Pin create(MemoryRange range, MemoryRange pages, Access access) noexcept;
  std::unique_ptr<Registration> enroll(MemoryRange range, Access access, Purpose purpose) noexcept;

  std::shared_ptr<CacheLedger> ledger_;
  std::shared_ptr<CacheShelf> shelf_;
};

}  // namespace weft
