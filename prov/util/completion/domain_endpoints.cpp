#include "completion/domain_endpoints.hpp"

#include <algorithm>

namespace weft {

DomainEndpoints::Follower::Follower(DomainEndpoints& all, Waitable& waitable)
    : all_(all), waitable_(waitable) {
  const std::lock_guard guard(all.mutex_);
  all.followers_.push_back(&waitable);
  for (Driven* endpoint : all.endpoints_) waitable.attach(*endpoint);
}

DomainEndpoints::Follower::~Follower() {
  const std::lock_guard guard(all_.mutex_);
  std::erase(all_.followers_, &waitable_);
}

void DomainEndpoints::add(Driven& endpoint) {
  const std::lock_guard guard(mutex_);
  if (std::find(endpoints_.begin(), endpoints_.end(), &endpoint) == endpoints_.end())
    endpoints_.push_back(&endpoint);
  for (Waitable* follower : followers_) follower->attach(endpoint);
}

void DomainEndpoints::remove(Driven& endpoint) noexcept {
  const std::lock_guard guard(mutex_);
  std::erase(endpoints_, &endpoint);
  for (Waitable* follower : followers_) follower->detach(endpoint);
}

}  // namespace weft
