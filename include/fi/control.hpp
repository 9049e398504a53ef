// The control thread: one sleeping thread for each process, which serves every link's slow side.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

namespace weft {

/// Handlers run one at a time with the control lock held. A link takes the same lock (Control is a recursive
/// BasicLockable) to touch state that it shares with its handlers, and never on the per-message path.
/// A handler must not call the LinkHost. An exception that leaves one is logged.
class Control {
 public:
  using Clock = std::chrono::steady_clock;
  using Handler = std::function<void()>;

  /// Once destroyed, its handler is not running on another thread and never runs again.
  /// A handler may destroy its own subscription.
  class Subscription {
   public:
    virtual ~Subscription() = default;
  };

  class Timer : public Subscription {
   public:
    /// Runs the handler once after `delay`, replacing any earlier request.
    virtual void start(Clock::duration delay) noexcept = 0;
    virtual void stop() noexcept = 0;
  };

  virtual ~Control() = default;

  /// Runs `handler` whenever `descriptor` is readable or hung up, and now and then when it is not, so the
  /// handler must not block. The descriptor must outlive the result.
  [[nodiscard]] virtual std::unique_ptr<Subscription> watch(int descriptor, Handler handler) = 0;
  [[nodiscard]] virtual std::unique_ptr<Timer> timer(Handler handler) = 0;
  /// Links take the time from here alone, so that a simulation can own it.
  [[nodiscard]] virtual Clock::time_point now() const noexcept = 0;

  virtual void lock() noexcept = 0;
  virtual void unlock() noexcept = 0;
};

}  // namespace weft
