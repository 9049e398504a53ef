// Living in someone else's process: forks, threads, and objects of which a process has one.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

namespace weft {

/// Differs between a process and its fork children. Objects made in another generation belong to the parent:
/// a child neither uses nor destroys them.
std::uint32_t fork_generation() noexcept;

/// Guards process-wide state. It is held across fork(), so a child finds that state whole and the lock free.
/// It is recursive, but no std::recursive_mutex, which a child could not unlock under its new thread id.
class ProcessLock {
 public:
  void lock() noexcept;
  void unlock() noexcept;

 private:
  std::mutex mutex_;
};
ProcessLock& process_lock() noexcept;

/// The process's one T, made from `args` on first use and destroyed with its last user.
template <typename T, typename... Args>
std::shared_ptr<T> shared_in_process(Args&&... args) {
  // Never destroyed, because libfabric may close objects after static destructors have run.
  union Slot {
    constexpr Slot() : instance() {}
    ~Slot() {}
    std::weak_ptr<T> instance;
  };
  static constinit Slot slot;
  static constinit std::uint32_t generation = 0;

  const std::lock_guard guard(process_lock());
  std::shared_ptr<T> instance = generation == fork_generation() ? slot.instance.lock() : nullptr;
  if (!instance) {
    instance = std::make_shared<T>(std::forward<Args>(args)...);
    slot.instance = instance;
    generation = fork_generation();
  }
  return instance;
}

/// Starts a thread that takes no signals.
std::thread start_thread(const char* name, std::function<void()> body);

/// From the kernel's generator, and never zero.
std::uint64_t random_id();

/// One word that endpoints compare on every call to learn that something rare needs their attention: the
/// process forked, or watched memory changed. The memory monitor points this at its own counter, which must
/// then stay readable for good; a fork child points it back.
[[gnu::visibility("hidden")]] extern std::atomic<const std::atomic<std::uint64_t>*> process_epoch_source;

inline std::uint64_t process_epoch() noexcept {
  // Both acquires pair with the monitor's stores, which publish its counter and its events.
  return process_epoch_source.load(std::memory_order_acquire)->load(std::memory_order_acquire);
}

}  // namespace weft
