#pragma once

#include <mutex>
#include <vector>

#include "completion/waitable.hpp"

namespace weft {

/// A domain's enabled endpoints, for counters that must drive them all because they count writes to a region.
class DomainEndpoints {
 public:
  /// Keeps a Waitable attached to every endpoint, present and future.
  class Follower {
   public:
    Follower(DomainEndpoints& all, Waitable& waitable);
    Follower(const Follower&) = delete;
    ~Follower();

   private:
    DomainEndpoints& all_;
    Waitable& waitable_;
  };

  void add(Driven& endpoint);
  /// Does nothing if it was not added.
  void remove(Driven& endpoint) noexcept;

 private:
  std::mutex mutex_;
  std::vector<Driven*> endpoints_;
  std::vector<Waitable*> followers_;
};

}  // namespace weft
