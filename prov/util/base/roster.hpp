#pragma once

#include <mutex>
#include <vector>

namespace weft {

/// Who must be told when something that they cache changes. A member may take its own lock while it is told,
/// so it must not hold that lock when it joins or leaves.
template <typename Member>
class Roster {
 public:
  void add(Member& member) {
    const std::lock_guard guard(mutex_);
    members_.push_back(&member);
  }
  void remove(Member& member) noexcept {
    const std::lock_guard guard(mutex_);
    std::erase(members_, &member);
  }
  template <typename Tell>
  void for_each(Tell tell) {
    const std::lock_guard guard(mutex_);
    for (Member* member : members_) tell(*member);
  }

 private:
  std::mutex mutex_;
  std::vector<Member*> members_;
};

}  // namespace weft
