#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <map>

#include "base/process.hpp"
#include "mr/mappings.hpp"
#include "mr/monitor.hpp"
#include "mr/process_monitor.hpp"
#include "mr/userfault.hpp"

namespace weft {
namespace {

constexpr std::size_t kEventsPerRead = 16;
constexpr std::size_t kBacklog = 1024;
/// New memory does not merge with a registered mapping, so watching can multiply mappings. Past this number,
/// a quarter of the kernel's usual limit, no more are registered.
constexpr std::size_t kCrowdedMappings = 16384;
constexpr unsigned kRegistrationsPerCensus = 1024;

/// What process_epoch() reads. It outlives every monitor.
constinit std::atomic<std::uint64_t> epoch{0};

/// The reading thread's count of its steps: odd from before a read until its events are in the backlog. A
/// releasing thread runs on as soon as its event is read, so this is how others know to wait.
struct ReaderSteps {
  std::atomic<std::uint64_t> steps{0};
};

class UserfaultMonitor final : ReaderSteps, public Monitor {
 public:
  UserfaultMonitor() : Monitor(steps) {
    // Above the values of this generation's other sources, and below those of the next generation.
    epoch = std::max(epoch.load(), (std::uint64_t{fork_generation()} << 48) + (std::uint64_t{1} << 47)) + 1;
    reader_ = start_thread("weft-monitor", [this] { read_until_stopped(); });
    // Whatever a starting thread maps should not land in a hole that the program has just made.
    for (Patience patience; !reading_;) patience.wait();
    process_epoch_source = &epoch;
  }

  ~UserfaultMonitor() override {
    unregister_all();
    stop_.raise();
    reader_.join();
  }

 private:
  using State = Userfault::State;

  bool subscribe(Watch& watch, bool writable, Patience& patience) override {
    const std::lock_guard guard(subscribing_);
    if (!mappings_.indexed() && still_registered(watch.range, writable, patience)) return true;
    const MappingList mappings = mappings_.watchable(watch.range, writable);
    for (const Mapping& mapping : mappings) {
      if (!register_mapping(mapping.range, watch.range, patience)) return false;
      if (mapping.range.end() < watch.range.end()) watch.seams.push_back(mapping.range.end());
    }
    return !mappings.empty();
  }

  /// Registers all of `mapping`, because a part would be split off, and mremap fails across a split.
  bool register_mapping(MemoryRange mapping, MemoryRange wanted, Patience& patience) {
    // Other threads may be releasing the rest of the mapping, but not this part.
    const std::uintptr_t start = std::max(mapping.start, wanted.start);
    const MemoryRange part{start, std::min(mapping.end(), wanted.end()) - start};
    const State state = probe_when_quiet(part, patience);
    if (state == State::changing) return false;
    if (state == State::registered) {
      if (!userfault_.add(part)) return false;  // by someone else
    } else {
      if (crowded()) return false;
      {
        // Any watch here lost its pages without an event. Registering would hide that from inspect().
        const std::lock_guard guard(mutex_);
        invalidate(mapping);
      }
      if (!userfault_.add(mapping)) return false;
    }
    if (!mappings_.indexed()) remember(mapping);
    return true;
  }

  void remember(MemoryRange mapping) {
    if (remembered_.size() >= kCrowdedMappings) remembered_.clear();
    remembered_.erase(remembered_.upper_bound(mapping.start), remembered_.lower_bound(mapping.end()));
    remembered_[mapping.end()] = mapping;
  }

  /// Spares reading the list of mappings. Within one mapping, one page shows the rights of all.
  bool still_registered(MemoryRange range, bool writable, Patience& patience) const {
    const auto known = remembered_.upper_bound(range.start);
    return known != remembered_.end() && known->second.covers(range) &&
           probe_when_quiet(range, patience) == State::registered && userfault_.add(range) &&
           madvise(reinterpret_cast<void*>(range.start), page_size(),
                   writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0;
  }

  bool crowded() {
    if (++registrations_ % kRegistrationsPerCensus == 0) {
      std::size_t count = 0;
      mappings_.scan([&](const Mapping&) { return ++count < kCrowdedMappings; });
      crowded_ = count == kCrowdedMappings;
    }
    return crowded_;
  }

  State probe_when_quiet(MemoryRange range, Patience& patience) const {
    State state = userfault_.probe(range);
    while (state == State::changing && patience.wait()) state = userfault_.probe(range);
    return state;
  }

  /// The kernel frees an address before it queues the event, and shmat(SHM_REMAP) queues none.
  Finding inspect(const Watch& watch) noexcept override {
    std::uintptr_t start = watch.range.start;
    for (std::size_t i = 0; i <= watch.seams.size(); ++i) {
      const std::uintptr_t end = i < watch.seams.size() ? watch.seams[i] : watch.range.end();
      const State state = userfault_.probe({start, end - start});
      if (state != State::registered) return state == State::changing ? Finding::busy : Finding::changed;
      start = end;
    }
    return Finding::unchanged;
  }

  void await_events(std::uint64_t step) noexcept override {
    for (Patience patience; step % 2 == 1 && steps == step;) patience.wait();
  }

  void digest_events() noexcept override {
    for (; backlog_tail_ != backlog_head_; ++backlog_tail_) invalidate(backlog_[backlog_tail_ % kBacklog]);
  }

  /// Every release of registered memory waits for this thread, so it never allocates, frees or logs.
  void read_until_stopped() {
    reading_ = true;
    std::array<pollfd, 2> sources{{{userfault_.descriptor(), POLLIN, 0}, {stop_.descriptor(), POLLIN, 0}}};
    while (sources[1].revents == 0) {
      if (poll(sources.data(), sources.size(), -1) > 0 && sources[0].revents != 0) read_events();
    }
    // An ending thread releases memory, and nobody would read that event. This closes the userfaultfd without
    // the lock that Descriptor takes, whose holder may be waiting for us.
    dup3(stop_.descriptor(), userfault_.descriptor(), O_CLOEXEC);
  }

  void read_events() {
    make_room();
    std::array<uffd_msg, kEventsPerRead> events;
    take_step();
    for (const uffd_msg& event : std::span(events.data(), userfault_.read(events))) {
      if (event.event == UFFD_EVENT_REMAP) {
        record({event.arg.remap.from, event.arg.remap.len});
        record({event.arg.remap.to, event.arg.remap.len});
      } else if (event.event == UFFD_EVENT_UNMAP || event.event == UFFD_EVENT_REMOVE) {
        record({event.arg.remove.start, event.arg.remove.end - event.arg.remove.start});
      }
    }
    take_step();
  }

  void take_step() {
    ++steps;
    ++epoch;
  }

  void record(MemoryRange released) {
    backlog_[backlog_head_ % kBacklog] = released;
    ++backlog_head_;
  }

  /// Callers digest the backlog when they ask about a watch. If none asks, it is done here, so no event is
  /// lost.
  void make_room() {
    const std::size_t waiting = backlog_head_ - backlog_tail_;
    if (waiting < kBacklog / 2) return;
    std::unique_lock guard(mutex_, std::try_to_lock);
    if (!guard && waiting + 2 * kEventsPerRead > kBacklog) guard.lock();
    if (guard) digest_events();
  }

  /// Closing is not enough: a child made without fork handlers may hold the descriptor too, and releases
  /// would then wait for ever.
  void unregister_all() noexcept {
    Patience patience(std::chrono::seconds(1));
    mappings_.scan([this, &patience](const Mapping& mapping) {
      // Only add() tells our mappings from those of another userfaultfd.
      if (mapping.private_anonymous && probe_when_quiet(mapping.range, patience) == State::registered &&
          userfault_.add(mapping.range)) {
        userfault_.remove(mapping.range);
      }
      return true;
    });
  }

  Userfault userfault_;
  Signal stop_;

  /// Guards the next four members. The reader never takes it.
  std::mutex subscribing_;
  Mappings mappings_;
  /// By end address. Only hints, since events do not update them.
  std::map<std::uintptr_t, MemoryRange> remembered_;
  unsigned registrations_ = 0;
  bool crowded_ = false;

  /// The reader advances the head, and holders of the lock the tail.
  std::array<MemoryRange, kBacklog> backlog_;
  std::atomic<std::size_t> backlog_head_{0};
  std::atomic<std::size_t> backlog_tail_{0};
  std::atomic<bool> reading_{false};
  std::thread reader_;
};

}  // namespace

std::unique_ptr<Monitor> start_userfault_monitor() {
  test_userfault();
  return std::make_unique<UserfaultMonitor>();
}

}  // namespace weft
