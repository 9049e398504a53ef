#pragma once

#include <sys/epoll.h>

#include <array>

#include "base/descriptor.hpp"

namespace weft::core {

/// Readable after each new event on the provider's descriptors. It follows edges because some providers leave
/// theirs readable for good.
class Doorbell {
 public:
  /// Returns whether `watched` now rings.
  bool connect(int watched) const noexcept {
    epoll_event event{.events = EPOLLIN | EPOLLET};
    return epoll_ctl(descriptor(), EPOLL_CTL_ADD, watched, &event) == 0;
  }
  void disconnect(int watched) const noexcept { set_.remove(watched); }

  /// Returns whether it had rung.
  [[nodiscard]] bool clear() const noexcept {
    std::array<epoll_event, 2> events{};
    return epoll_wait(descriptor(), events.data(), events.size(), 0) > 0;
  }
  [[nodiscard]] int descriptor() const noexcept { return set_.descriptor(); }

 private:
  DescriptorSet set_;
};

}  // namespace weft::core
