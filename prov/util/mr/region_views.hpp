#pragma once

#include <memory>
#include <unordered_set>
#include <vector>

#include "base/flat_table.hpp"
#include "base/hash.hpp"
#include "base/process.hpp"
#include "mr/region_table.hpp"

namespace weft {

/// One endpoint's copy of a region, and what the endpoint has learnt of it.
class RegionCopy {
 public:
  explicit RegionCopy(const Region& original) noexcept : region(original) {}

  /// Whether watches show that all of it is mapped.
  [[nodiscard]] bool vouched_for() noexcept;
  /// Whether the kernel can touch these bytes.
  [[nodiscard]] bool probe(std::size_t offset, std::size_t size, bool writing) const noexcept;

  const Region region;
  std::unique_ptr<NativeKey> native_key;
  /// The cache whose link `native_key` belongs to.
  const RegistrationCache* native_cache = nullptr;
  /// Some peer has asked for a native key, and must be told when the answer changes.
  bool asked_for_key = false;

 private:
  void start_watching() noexcept;

  /// One for each piece, or none.
  std::vector<std::unique_ptr<MemoryWatch>> watches_;
  unsigned probes_until_watching_ = 0;
};

/// What an access needs of a region, in one cache line.
class alignas(64) RegionView {
 public:
  static constexpr std::size_t kSlotsPerKey = 2;
  static std::size_t hash(std::uint64_t key) noexcept { return mix(key, 0); }

  RegionView() = default;
  explicit RegionView(const Region& region);

  [[nodiscard]] bool used() const noexcept { return copy != nullptr; }

  /// Whether `size` bytes at the remote `address` lie inside, with these rights.
  [[nodiscard]] bool allows(std::uint64_t address, std::uint64_t size, Access wanted) const noexcept {
    return access.covers(wanted) && MemoryRange{base, size_}.covers({address, size});
  }

  /// Whether the CPU can touch these bytes without a fault.
  [[nodiscard]] bool backed(std::size_t offset, std::size_t size, bool writing) noexcept {
    if (allocated_) return true;
    const std::uint64_t epoch = process_epoch();
    if (epoch != vouched_at_ && !copy->vouched_for()) return copy->probe(offset, size, writing);
    vouched_at_ = epoch;
    return true;
  }

  [[nodiscard]] Pieces memory() const noexcept {
    return one_piece_ ? Pieces(start_, size_) : copy->region.memory;
  }
  [[nodiscard]] Counter* counter() const noexcept { return counted_ ? copy->region.counter : nullptr; }

  std::uint64_t key = 0;
  std::uint64_t base = 0;
  std::uint64_t serial = 0;
  std::unique_ptr<RegionCopy> copy;
  Access access;

 private:
  bool allocated_ = false;
  bool one_piece_ = false;
  bool counted_ = false;
  std::byte* start_ = nullptr;
  std::size_t size_ = 0;
  /// While this is the epoch, nothing has happened to watched memory since the watches were last asked.
  std::uint64_t vouched_at_ = ~std::uint64_t{0};
};
static_assert(sizeof(RegionView) == 64);

/// The regions that peers have used through one endpoint.
class RegionViews {
 public:
  explicit RegionViews(RegionTable& regions) : table(regions) {}
  RegionViews(const RegionViews&) = delete;

  /// Null if no region has this key. Valid until the next find() or forget().
  [[nodiscard]] RegionView* find(std::uint64_t key) {
    RegionView& view = views_.slot_for(key);
    return view.used() ? &view : copy_from_table(key);
  }
  /// Returns whether some peer had asked for its native key.
  bool forget(std::uint64_t key) noexcept;
  void clear() noexcept;

  /// Gives the copy a native key for this cache's link if it can have one.
  [[nodiscard]] const NativeKey* native_key(RegionCopy& copy, RegistrationCache& cache);

  /// Calls `tell` with the key of each region whose native key had to go because its pages did.
  template <typename Tell>
  void drop_stale_keys(Tell tell) {
    table.revoke_stale_keys();
    std::erase_if(with_watched_key_, [&](RegionCopy* copy) {
      if (!copy->native_key->revoked()) return false;
      copy->native_key.reset();
      tell(copy->region.key);
      return true;
    });
  }

  RegionTable& table;

 private:
  RegionView* copy_from_table(std::uint64_t key);

  FlatTable<RegionView> views_;
  std::unordered_set<RegionCopy*> with_watched_key_;
};

}  // namespace weft
