#include "proto/task.hpp"

#include "base/text.hpp"
#include "proto/engine.hpp"

namespace weft {

Task::Task(Connection& owner, Role kind) noexcept : connection(owner), role(kind) {
  owner.tasks.push_back(*this);
}

Task::~Task() {
  if (id_ != 0) connection.engine.tasks.remove(id_, abandoned);
}

void Task::retire() noexcept {
  BlockCache& blocks = connection.engine.blocks;
  void* const block = dynamic_cast<void*>(this);
  const std::size_t size = footprint;
  this->~Task();
  blocks.release(block, size);
}

wire::TaskId Task::id() {
  if (id_ == 0) id_ = connection.engine.tasks.add(*this);
  return id_;
}

wire::TaskId TaskTable::add(Task& task) {
  if (first_free_ == kNone) {
    if (slots_.size() > kSlotMask) refuse(FI_ENOSPC, "more than {} transfers are in progress", kSlotMask);
    slots_.emplace_back();
    first_free_ = static_cast<std::uint32_t>(slots_.size() - 1);
  }
  const wire::TaskId id = next_id();
  Slot& slot = slots_[first_free_];
  first_free_ = slot.next_free;
  slot.task = &task;
  return id;
}

}  // namespace weft
