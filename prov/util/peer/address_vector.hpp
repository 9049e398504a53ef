#pragma once

#include <rdma/fabric.h>

#include <deque>
#include <mutex>
#include <queue>
#include <unordered_map>
#include <vector>

#include "base/roster.hpp"
#include "fi/address.hpp"

namespace weft {

/// Addresses by index, for both vector types. Thread-safe. Endpoints cache what they use, so the per-message
/// path never comes here.
class AddressVector {
 public:
  class Observer {
   public:
    virtual void on_removed(fi_addr_t index, EndpointId id) noexcept = 0;
    virtual void on_inserted_again(EndpointId id) noexcept = 0;

   protected:
    ~Observer() = default;
  };

  /// Takes the lowest free index. Throws if the bytes are no address of ours.
  fi_addr_t insert(const Address& address);
  void remove(fi_addr_t index);

  /// Throws if the index is not in use.
  [[nodiscard]] Address at(fi_addr_t index) const;
  /// The lowest index of that endpoint, or FI_ADDR_NOTAVAIL.
  [[nodiscard]] fi_addr_t index_of(EndpointId id) const noexcept;

  Roster<Observer> observers;

 private:
  void require_used(fi_addr_t index) const;

  mutable std::mutex mutex_;
  /// A free entry has id 0.
  std::deque<Address> addresses_;
  std::unordered_multimap<EndpointId, fi_addr_t> indexes_;
  std::priority_queue<fi_addr_t, std::vector<fi_addr_t>, std::greater<>> free_;
};

}  // namespace weft
