#pragma once

#include <boost/intrusive/list.hpp>
#include <vector>

#include "peer/peer_table.hpp"
#include "proto/wire.hpp"

namespace weft {

template <typename Tag>
using Hook = boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                              boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
/// A member leaves it when it is destroyed.
template <typename Member, typename Tag>
using List = boost::intrusive::list<Member, boost::intrusive::base_hook<Hook<Tag>>,
                                    boost::intrusive::constant_time_size<false>>;

struct Owned;
struct Queued;

/// Work on one connection that outlasts a call. It is made by start_task(), and ends by calling retire().
class Task : public Hook<Owned>, public Hook<Queued> {
 public:
  /// What a frame may take a task for.
  enum class Role : std::uint8_t { other, send, remote, inflow };

  Task(Connection& owner, Role kind) noexcept;
  Task(const Task&) = delete;
  virtual ~Task();

  /// Called while it is first in a queue. Returns false if it must stay there; otherwise it has left.
  virtual bool push() = 0;
  /// The connection has closed, and the link holds none of its memory. Must retire.
  virtual void fail(const Failure& /*failure*/) noexcept { retire(); }
  /// The connection has become ready.
  virtual void on_ready() noexcept {}
  /// A transfer that it asked for with start_move() is over.
  virtual void on_moved(std::uint64_t /*cookie*/, int /*error*/) {}

  void retire() noexcept;
  /// Gives it an id on the first call.
  wire::TaskId id();

  [[nodiscard]] bool queued() const noexcept { return Hook<Queued>::is_linked(); }
  void leave_queue() noexcept { Hook<Queued>::unlink(); }

  Connection& connection;
  const Role role;
  /// Its size in the engine's block cache.
  std::uint16_t footprint = 0;
  /// It was cancelled while the peer still knew its id.
  bool abandoned = false;

 private:
  wire::TaskId id_ = 0;
};

/// Finds tasks by the ids that peers quote. An id holds a slot and that slot's generation, so a late frame
/// for a task that has gone finds nothing.
class TaskTable {
 public:
  wire::TaskId add(Task& task);
  /// What add() will return, or 0 if it must grow the table first.
  [[nodiscard]] wire::TaskId next_id() const noexcept {
    return first_free_ == kNone ? 0 : wire::TaskId{slots_[first_free_].generation} << kSlotBits | first_free_;
  }
  /// Frees the id, but keeps its slot unused for good if frames for it may still come: the generation alone
  /// would repeat in the end.
  void remove(wire::TaskId id, bool may_be_quoted) noexcept {
    Slot& slot = slots_[id & kSlotMask];
    slot.task = nullptr;
    if (may_be_quoted) return;
    if (++slot.generation == 0) ++slot.generation;
    slot.next_free = first_free_;
    first_free_ = static_cast<std::uint32_t>(id & kSlotMask);
  }
  [[nodiscard]] Task* find(wire::TaskId id) const noexcept {
    const std::size_t slot = id & kSlotMask;
    return slot < slots_.size() && slots_[slot].generation == id >> kSlotBits ? slots_[slot].task : nullptr;
  }

 private:
  static constexpr unsigned kSlotBits = 24;
  static constexpr std::uint32_t kSlotMask = (1U << kSlotBits) - 1;
  static constexpr std::uint32_t kNone = ~0U;
  static_assert(wire::kTaskIdBits - kSlotBits == 16);

  struct Slot {
    Task* task = nullptr;
    std::uint32_t next_free = kNone;
    std::uint16_t generation = 1;
  };

  std::vector<Slot> slots_;
  std::uint32_t first_free_ = kNone;
};

}  // namespace weft
