#include "peer/address_vector.hpp"

#include <algorithm>
#include <utility>

#include "base/limits.hpp"
#include "base/text.hpp"

namespace weft {

fi_addr_t AddressVector::insert(const Address& address) {
  if (address.magic == Address::kMagic && address.wire_version != Address::kWireVersion) {
    refuse(FI_EINVAL, "the address has wire version {}, but this library has {}", address.wire_version,
           Address::kWireVersion);
  }
  if (!address.valid()) refuse(FI_EINVAL, "these bytes are not an address from fi_getname, or are damaged");

  std::unique_lock guard(mutex_);
  if (free_.empty()) {
    if (addresses_.size() == limits::kAddresses) {
      refuse(FI_ENOSPC, "an address vector holds at most {} addresses", limits::kAddresses);
    }
    addresses_.emplace_back();
    free_.push(addresses_.size() - 1);
  }
  const fi_addr_t index = free_.top();
  const bool again = indexes_.contains(address.id);
  indexes_.emplace(address.id, index);
  free_.pop();
  addresses_[index] = address;
  guard.unlock();

  if (again) observers.for_each([&](Observer& observer) { observer.on_inserted_again(address.id); });
  return index;
}

void AddressVector::remove(fi_addr_t index) {
  std::unique_lock guard(mutex_);
  require_used(index);
  const EndpointId id = std::exchange(addresses_[index].id, 0);
  const auto [first, last] = indexes_.equal_range(id);
  indexes_.erase(std::find_if(first, last, [&](const auto& entry) { return entry.second == index; }));
  guard.unlock();

  // The index is free only once no endpoint remembers its old meaning.
  observers.for_each([&](Observer& observer) { observer.on_removed(index, id); });
  guard.lock();
  free_.push(index);
}

void AddressVector::require_used(fi_addr_t index) const {
  if (index >= addresses_.size() || addresses_[index].id == 0) {
    refuse(FI_EINVAL, "address {} is not in the address vector", static_cast<std::int64_t>(index));
  }
}

Address AddressVector::at(fi_addr_t index) const {
  const std::lock_guard guard(mutex_);
  require_used(index);
  return addresses_[index];
}

fi_addr_t AddressVector::index_of(EndpointId id) const noexcept {
  const std::lock_guard guard(mutex_);
  fi_addr_t lowest = FI_ADDR_NOTAVAIL;
  const auto [first, last] = indexes_.equal_range(id);
  std::for_each(first, last, [&](const auto& entry) { lowest = std::min(lowest, entry.second); });
  return lowest;
}

}  // namespace weft
