#pragma once

#include <memory>
#include <unordered_set>
#include <vector>

#include "base/key_index.hpp"
#include "base/process.hpp"
#include "mr/region_table.hpp"

namespace weft {

/// One endpoint's copy of a region.
class RegionView : public Chain {
 public:
  explicit RegionView(const Region& original) noexcept : region(original) {}

  /// Whether `size` bytes at the remote `address` lie inside, with these rights.
  [[nodiscard]] bool allows(std::uint64_t address, std::uint64_t size, Access access) const noexcept {
    return region.access.covers(access) &&
           MemoryRange{region.base, region.memory.size()}.covers({address, size});
  }

  /// Whether the CPU can touch these bytes without a fault.
  [[nodiscard]] bool backed(std::size_t offset, std::size_t size, bool writing) noexcept {
    return region.allocated || process_epoch() == vouched_at_ || vouched_for() ||
           probe(offset, size, writing);
  }

 private:
  /// While this is the epoch, nothing has happened to watched memory since the watches were last asked.
  std::uint64_t vouched_at_ = ~std::uint64_t{0};

 public:
  const Region region;
  std::unique_ptr<NativeKey> native_key;
  /// The cache whose link `native_key` belongs to.
  const RegistrationCache* native_cache = nullptr;
  /// Some peer has asked for a native key, and must be told when the answer changes.
  bool asked_for_key = false;

 private:
  bool vouched_for() noexcept;
  void start_watching() noexcept;
  [[nodiscard]] bool probe(std::size_t offset, std::size_t size, bool writing) const noexcept;

  /// One for each piece, or none.
  std::vector<std::unique_ptr<MemoryWatch>> watches_;
  unsigned probes_until_watching_ = 0;
};

/// The regions that peers have used through one endpoint.
class RegionViews {
 public:
  explicit RegionViews(RegionTable& regions) : table(regions) {}
  RegionViews(const RegionViews&) = delete;
  ~RegionViews() { clear(); }

  /// Null if no region has this key.
  [[nodiscard]] RegionView* find(std::uint64_t key) {
    RegionView* const view = known(key);
    return view != nullptr ? view : copy_from_table(key);
  }
  /// Returns whether some peer had asked for its native key.
  bool forget(std::uint64_t key) noexcept;
  void clear() noexcept;

  /// Gives the view a native key for this cache's link if it can have one.
  [[nodiscard]] const NativeKey* native_key(RegionView& view, RegistrationCache& cache);

  /// Calls `tell` with the key of each region whose native key had to go because its pages did.
  template <typename Tell>
  void drop_stale_keys(Tell tell) {
    table.revoke_stale_keys();
    std::erase_if(with_watched_key_, [&](RegionView* view) {
      if (!view->native_key->revoked()) return false;
      view->native_key.reset();
      tell(view->region.key);
      return true;
    });
  }

  RegionTable& table;

 private:
  [[nodiscard]] RegionView* known(std::uint64_t key) const noexcept {
    return static_cast<RegionView*>(views_.oldest({key}));
  }
  RegionView* copy_from_table(std::uint64_t key);

  /// Owns them.
  KeyIndex views_;
  std::unordered_set<RegionView*> with_watched_key_;
};

}  // namespace weft
