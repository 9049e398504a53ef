// What the kernel says about this process's address space.
#pragma once

#include <boost/container/small_vector.hpp>
#include <functional>
#include <optional>

#include "base/descriptor.hpp"
#include "fi/registrar.hpp"

namespace weft {

[[nodiscard]] std::size_t page_size() noexcept;

/// The pages that `range` touches. Nothing if it is empty or wraps.
[[nodiscard]] std::optional<MemoryRange> whole_pages(MemoryRange range) noexcept;

/// One of the kernel's memory areas: a line of /proc/self/maps.
struct Mapping {
  MemoryRange range;
  bool readable = false;
  bool writable = false;
  /// Only the pages of such memory cannot be replaced through a file or by another process.
  bool private_anonymous = false;
};

using MappingList = boost::container::small_vector<Mapping, 4>;

/// Not thread-safe.
class Mappings {
 public:
  Mappings();

  /// The mappings that hold `range`, in order. Empty unless they leave no gap, are few, and are all private,
  /// anonymous, readable and, if asked, writable.
  [[nodiscard]] MappingList watchable(MemoryRange range, bool writable) const;
  /// Whether the kernel answers for one address. If not, each question reads the list up to that address.
  [[nodiscard]] bool indexed() const noexcept { return indexed_; }
  /// Visits mappings in order until `visit` returns false.
  void scan(const std::function<bool(const Mapping&)>& visit) const;

 private:
  [[nodiscard]] std::optional<Mapping> query(std::uintptr_t address) const noexcept;

  Descriptor maps_;
  bool indexed_;
};

/// A fresh private page for a self-test.
class ScratchPage {
 public:
  ScratchPage();
  ScratchPage(const ScratchPage&) = delete;
  ScratchPage& operator=(const ScratchPage&) = delete;
  ~ScratchPage();

  [[nodiscard]] MemoryRange range() const noexcept {
    return {reinterpret_cast<std::uintptr_t>(page_), page_size()};
  }
  [[nodiscard]] void* address() const noexcept { return page_; }
  /// Unmaps it by mapping an inaccessible page on top, so that no other thread is given the address.
  void replace() const noexcept;

 private:
  void* const page_;
};

}  // namespace weft
