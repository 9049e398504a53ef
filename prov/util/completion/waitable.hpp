#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/descriptor.hpp"
#include "base/optional_lock.hpp"

namespace weft {

/// An endpoint, as seen by those who poll it and sleep on it.
class Driven {
 public:
  virtual void progress() noexcept = 0;
  /// Returns false if there is work. Otherwise one of its descriptors becomes readable when there is.
  [[nodiscard]] virtual bool prepare_to_sleep() noexcept = 0;
  [[nodiscard]] virtual std::span<const int> wait_descriptors() const noexcept = 0;

 protected:
  ~Driven() = default;
};

/// Something that drives its endpoints when it is read, and that threads can sleep on until it changes.
/// Descriptors are opened on the first sleep, so callers that only poll pay for none.
class Waitable {
 public:
  using Clock = std::chrono::steady_clock;
  using Condition = std::function<bool()>;

  explicit Waitable(bool shared) noexcept : endpoints_lock_(shared) {}

  /// Attaching an endpoint again does nothing.
  void attach(Driven& endpoint);
  void detach(Driven& endpoint) noexcept;

  /// Naming the type of all that is attached saves a call.
  template <typename Attached = Driven>
  [[gnu::always_inline]] void progress() noexcept {
    if (sole_endpoint_ != nullptr) [[likely]]
      return static_cast<Attached*>(sole_endpoint_)->progress();
    progress_all();
  }
  [[nodiscard]] bool has_sleeper() const noexcept { return sleeping_.load(); }

  /// Call after a change. The change and the sleeper's look at it must be ordered by a lock or by seq_cst.
  void notify() noexcept {
    if (has_sleeper()) [[unlikely]]
      wake();
  }

  /// Drives progress and sleeps until `done`, which is then true, or for `milliseconds` if not negative.
  bool wait(int milliseconds, const Condition& done);

  /// For callers that sleep on descriptor() themselves: returns false if they should read instead.
  [[nodiscard]] bool prepare_to_sleep(const Condition& done);
  [[nodiscard]] int descriptor();

 private:
  struct Descriptors {
    DescriptorSet all;
    Signal changed;
    std::atomic<bool> raised{false};
  };

  void progress_all() noexcept;
  void note_sole_endpoint() noexcept;
  Descriptors& descriptors();
  void wake() noexcept;
  void listen_for_changes();
  bool arm_endpoints() noexcept;
  void sleep(Clock::time_point deadline, const Condition& done);

  /// Set if there is just one, and no lock is needed.
  Driven* sole_endpoint_ = nullptr;
  OptionalLock endpoints_lock_;
  std::vector<Driven*> endpoints_;
  std::atomic<bool> sleeping_{false};
  std::unique_ptr<Descriptors> descriptors_;

  /// One thread sleeps on the descriptor and the others on it: a wake-up that one consumed would otherwise
  /// be lost to the rest.
  std::mutex sleepers_mutex_;
  std::condition_variable leader_woke_;
  bool has_leader_ = false;
};

}  // namespace weft
