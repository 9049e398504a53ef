#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "base/pieces.hpp"
#include "base/roster.hpp"
#include "mr/memory_watch.hpp"
#include "mr/registration_cache.hpp"

namespace weft {

class Counter;

/// Memory that the application has opened to peers.
struct Region {
  std::uint64_t key = 0;
  /// The remote address of the first byte.
  std::uint64_t base = 0;
  Access access;
  /// The application promises that its pages exist and stay.
  bool allocated = false;
  /// Counts remote writes.
  Counter* counter = nullptr;
  /// Tells it from an earlier region with the same key.
  std::uint64_t serial = 0;
  Pieces memory;
};

class RegionTable;

/// A region's registration with a link, by which peers reach it without the target's CPU.
class NativeKey {
 public:
  /// Null if the region cannot be pinned or watched.
  static std::unique_ptr<NativeKey> make(RegionTable& table, const Region& region, RegistrationCache& cache);
  explicit NativeKey(RegionTable& table) noexcept : table_(table) {}
  ~NativeKey();

  [[nodiscard]] RemoteSpot spot() const noexcept { return spot_; }
  [[nodiscard]] bool revoked() const noexcept { return revoked_; }

 private:
  friend class RegionTable;

  RegionTable& table_;
  RemoteSpot spot_;
  std::unique_ptr<MemoryWatch> watch_;
  std::unique_ptr<Registration> registration_;
  std::atomic<bool> revoked_{false};
};

/// A domain's regions by key. Thread-safe. Each endpoint keeps copies of those that peers use, so the
/// per-message path never comes here.
class RegionTable {
 public:
  class Observer {
   public:
    /// When this returns, the observer no longer uses its copy of the region.
    virtual void on_region_changed(std::uint64_t key) noexcept = 0;

   protected:
    ~Observer() = default;
  };

  /// Returns the key: the region's own, or a fresh one if `choose_key`.
  std::uint64_t open(Region region, bool choose_key);
  /// No peer reaches the memory once this returns.
  void close(std::uint64_t key) noexcept;
  void bind(std::uint64_t key, Counter& counter);
  /// Makes endpoints look at the region, and its pages, afresh.
  void refresh(std::uint64_t key) noexcept;

  [[nodiscard]] std::optional<Region> find(std::uint64_t key) const noexcept;

  /// Ends access by every native key whose pages have been replaced.
  void revoke_stale_keys() noexcept;

  Roster<Observer> observers;

 private:
  friend class NativeKey;

  mutable std::mutex mutex_;
  std::unordered_map<std::uint64_t, Region> regions_;
  std::unordered_set<NativeKey*> watched_keys_;
  std::uint64_t last_serial_ = 0;
};

}  // namespace weft
