#include "completion/event_queue.hpp"

#include <algorithm>

namespace weft {

void EventQueue::push(std::uint32_t type, std::span<const std::byte> bytes) {
  const std::lock_guard guard(mutex_);
  events_.push_back({type, {bytes.begin(), bytes.end()}});
  notify();
}

void EventQueue::push_failure(const fi_eq_err_entry& failure) {
  const std::lock_guard guard(mutex_);
  failures_.push_back(failure);
  notify();
}

ssize_t EventQueue::read(std::uint32_t& type, std::span<std::byte> buffer, bool peek) {
  const std::lock_guard guard(mutex_);
  if (!failures_.empty()) return -FI_EAVAIL;
  if (events_.empty()) return -FI_EAGAIN;
  const Event& event = events_.front();
  if (event.bytes.size() > buffer.size()) return -FI_ETOOSMALL;
  type = event.type;
  std::copy(event.bytes.begin(), event.bytes.end(), buffer.begin());
  const ssize_t size = std::ssize(event.bytes);
  if (!peek) events_.pop_front();
  return size;
}

ssize_t EventQueue::read_failure(fi_eq_err_entry& failure, bool peek) {
  const std::lock_guard guard(mutex_);
  if (failures_.empty()) return -FI_EAGAIN;
  void* const callers_buffer = failure.err_data_size != 0 ? failure.err_data : nullptr;
  failure = failures_.front();
  failure.err_data = callers_buffer;
  if (!peek) failures_.pop_front();
  return sizeof failure;
}

bool EventQueue::empty() {
  const std::lock_guard guard(mutex_);
  return events_.empty() && failures_.empty();
}

}  // namespace weft
