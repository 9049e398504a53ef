// Owners for libibverbs objects.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "fi/diagnostics.hpp"

namespace weft::verbs {

template <auto Destroy>
struct Deleter {
  template <typename T>
  void operator()(T* object) const noexcept {
    Destroy(object);
  }
};

using ContextHandle = std::unique_ptr<ibv_context, Deleter<ibv_close_device>>;
using DomainHandle = std::unique_ptr<ibv_pd, Deleter<ibv_dealloc_pd>>;
using RegionHandle = std::unique_ptr<ibv_mr, Deleter<ibv_dereg_mr>>;
using SharedQueueHandle = std::unique_ptr<ibv_srq, Deleter<ibv_destroy_srq>>;
using PairHandle = std::unique_ptr<ibv_qp, Deleter<ibv_destroy_qp>>;
using AddressHandle = std::unique_ptr<ibv_ah, Deleter<ibv_destroy_ah>>;

/// Passes on the result of a call that returns null and sets errno on failure, or throws.
template <typename T>
T* created(T* object, std::string_view action) {
  if (object == nullptr) throw_errno(action);
  return object;
}

/// Throws unless `result`, an errno value, is 0.
void check(int result, std::string_view action);

void make_nonblocking(int descriptor);

/// Returns null and sets errno on failure.
RegionHandle register_region(ibv_pd* domain, void* start, std::size_t size, std::uint64_t remote_address,
                             unsigned access) noexcept;

class DeviceList {
 public:
  DeviceList() noexcept;
  [[nodiscard]] std::span<ibv_device* const> devices() const noexcept;

 private:
  int count_ = 0;
  std::unique_ptr<ibv_device*, Deleter<ibv_free_device_list>> list_;
};

/// Registered pages of the link's own, which a fork child does not get.
class PinnedMemory {
 public:
  PinnedMemory(ibv_pd* domain, std::size_t size, unsigned access = IBV_ACCESS_LOCAL_WRITE);

  [[nodiscard]] std::byte* data() const noexcept { return pages_.get(); }
  [[nodiscard]] std::uint32_t local_key() const noexcept { return region_->lkey; }
  [[nodiscard]] std::uint32_t remote_key() const noexcept { return region_->rkey; }

 private:
  struct Unmap {
    std::size_t size;
    void operator()(std::byte* pages) const noexcept;
  };
  std::unique_ptr<std::byte, Unmap> pages_;
  RegionHandle region_;
};

/// A completion queue with a descriptor to sleep on.
class CompletionQueue {
 public:
  CompletionQueue(ibv_context* context, unsigned entries);

  [[nodiscard]] ibv_cq* get() const noexcept { return queue_.get(); }
  [[nodiscard]] int descriptor() const noexcept { return channel_->fd; }
  /// Makes the descriptor unreadable until an entry is added. Entries already there do not count.
  void arm() noexcept;

 private:
  std::unique_ptr<ibv_comp_channel, Deleter<ibv_destroy_comp_channel>> channel_;
  std::unique_ptr<ibv_cq, Deleter<ibv_destroy_cq>> queue_;
  bool armed_ = false;
};

inline std::uint64_t address_of(const void* bytes) noexcept {
  return reinterpret_cast<std::uintptr_t>(bytes);
}

}  // namespace weft::verbs
