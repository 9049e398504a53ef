#pragma once

#include <sched.h>

#include <array>
#include <atomic>
#include <cstddef>

namespace weft {

/// A count that many threads change and few read. Threads on different processors share no cache line.
class SpreadCount {
  struct alignas(64) Part {
    std::atomic<std::size_t> count{0};
  };

 public:
  /// Counts as one while it lives.
  class One {
   public:
    explicit One(SpreadCount& whole) noexcept
        : part_(whole.parts_[static_cast<unsigned>(sched_getcpu()) % whole.parts_.size()]) {
      ++part_.count;
    }
    One(const One&) = delete;
    One& operator=(const One&) = delete;
    ~One() { --part_.count; }

   private:
    Part& part_;
  };

  [[nodiscard]] std::size_t total() const noexcept {
    std::size_t sum = 0;
    for (const Part& part : parts_) sum += part.count;
    return sum;
  }

 private:
  std::array<Part, 32> parts_;
};

}  // namespace weft
