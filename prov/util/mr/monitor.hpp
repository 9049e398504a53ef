// A monitor learns when pages leave their addresses, and marks the watches on them.
#pragma once

#include <atomic>
#include <boost/container/small_vector.hpp>
#include <boost/intrusive/list.hpp>
#include <mutex>

#include "mr/interval_tree.hpp"
#include "mr/patience.hpp"

namespace weft {

/// Whole pages that a monitor follows. It must not move between Monitor::watch() and Monitor::forget().
struct Watch : IntervalNode {
  /// Set by the owner: whether Monitor::collect() reports this watch once it is stale.
  bool collected = false;

  /// Where one mapping ends and the next begins, inside the range.
  boost::container::small_vector<std::uintptr_t, 1> seams;
  /// Written under the monitor's lock. Lock-free readers are ordered by Monitor::digested_.
  std::atomic<bool> stale{false};
  bool indexed = false;
  boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> uncollected;
};

/// Thread-safe. Its atomics are sequentially consistent, because they are ordered against system calls.
class Monitor {
 public:
  virtual ~Monitor() = default;

  /// Starts to follow `watch.range`. False, with nothing to forget, if this monitor cannot vouch for it.
  [[nodiscard]] bool watch(Watch& watch, bool writable, Patience patience) noexcept;
  void forget(Watch& watch) noexcept;

  /// Judged from events. It sees every reported release whose call has returned.
  [[nodiscard]] bool intact(const Watch& watch) noexcept {
    settle();
    return !watch.stale;
  }

  /// Also sees releases that are under way, and those that send no event. If the monitor stays too busy to
  /// tell, the answer is false though the watch is not stale.
  [[nodiscard]] bool verify(Watch& watch, Patience patience) noexcept;

  [[nodiscard]] bool has_uncollected() noexcept {
    settle();
    return has_uncollected_;
  }

  /// Hands over each `collected` watch that has gone stale. `take` runs under the lock.
  template <typename Take>
  void collect(Take take) noexcept {
    const std::lock_guard guard(mutex_);
    uncollected_.clear_and_dispose([&](Watch* watch) { take(*watch); });
    has_uncollected_ = false;
  }

 protected:
  enum class Finding : std::uint8_t { unchanged, changed, busy };

  /// `activity` changes before any reported release returns.
  explicit Monitor(const std::atomic<std::uint64_t>& activity) : activity_(activity) {}

  /// Asks the kernel for events on the range, if it is memory of a kind that they cover.
  virtual bool subscribe(Watch& watch, bool writable, Patience& patience) = 0;
  virtual void unsubscribe(Watch& /*watch*/) noexcept {}
  /// Waits until the events behind this value of `activity` can be digested.
  virtual void await_events(std::uint64_t /*activity*/) noexcept {}
  /// Invalidates for each waiting event. Called under the lock.
  virtual void digest_events() noexcept = 0;
  /// Looks for what events do not tell, or not yet.
  virtual Finding inspect(const Watch& /*watch*/) noexcept { return Finding::unchanged; }

  /// Both need the lock.
  void invalidate(Watch& watch) noexcept;
  void invalidate(MemoryRange range) noexcept;

  /// An event reader may wait for this lock, so its holders never allocate, free or unmap.
  std::mutex mutex_;

 private:
  void settle() noexcept {
    if (activity_ != digested_) catch_up();
  }
  void catch_up() noexcept;

  const std::atomic<std::uint64_t>& activity_;
  /// A value of `activity_` whose events have all been applied.
  std::atomic<std::uint64_t> digested_{0};
  std::atomic<bool> has_uncollected_{false};
  IntervalTree<Watch> watches_;
  boost::intrusive::list<
      Watch, boost::intrusive::member_hook<Watch, decltype(Watch::uncollected), &Watch::uncollected>,
      boost::intrusive::constant_time_size<false>>
      uncollected_;
};

}  // namespace weft
