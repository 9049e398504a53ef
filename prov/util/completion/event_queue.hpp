#pragma once

#include <rdma/fi_eq.h>

#include <deque>
#include <mutex>
#include <span>
#include <vector>

#include "completion/waitable.hpp"

namespace weft {

class EventQueue : public Waitable {
 public:
  EventQueue() noexcept : Waitable(true) {}

  void push(std::uint32_t type, std::span<const std::byte> bytes);
  void push_failure(const fi_eq_err_entry& failure);

  /// These return what fi_eq_read and fi_eq_readerr do.
  ssize_t read(std::uint32_t& type, std::span<std::byte> buffer, bool peek);
  ssize_t read_failure(fi_eq_err_entry& failure, bool peek);
  [[nodiscard]] bool empty();

 private:
  struct Event {
    std::uint32_t type;
    std::vector<std::byte> bytes;
  };

  std::mutex mutex_;
  std::deque<Event> events_;
  /// Read before any event.
  std::deque<fi_eq_err_entry> failures_;
};

}  // namespace weft
