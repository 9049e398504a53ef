// A link that calls fi_getinfo reaches every provider, ours included.
#pragma once

namespace weft {

/// While one exists, this provider declines the calling thread's fi_getinfo. Hold one around a link's
/// survey and open, and around any other fi_getinfo that a link makes.
class ReentryGuard {
 public:
  ReentryGuard() noexcept { ++depth_; }
  ReentryGuard(const ReentryGuard&) = delete;
  ReentryGuard& operator=(const ReentryGuard&) = delete;
  ~ReentryGuard() { --depth_; }

  [[nodiscard]] static bool held() noexcept { return depth_ != 0; }

 private:
  static inline thread_local constinit unsigned depth_ = 0;
};

}  // namespace weft
