// The program's operator new, which counts blocks and fails on request. For one thread.
#pragma once

#include <cstddef>
#include <utility>

namespace weft::sim {

struct Heap {
  std::size_t blocks = 0;
  /// With the allocator's own overhead, and without what the verbs test double allocates.
  std::size_t bytes = 0;

  /// Only allocations that are made while this is set count down or fail.
  bool fallible = false;
  /// After `successes` more allocations, the next `failures` fail.
  std::size_t successes = 0;
  std::size_t failures = 0;
};
inline constinit Heap heap;

class Fallible {
 public:
  explicit Fallible(bool fallible) noexcept : outer_(std::exchange(heap.fallible, fallible)) {}
  Fallible(const Fallible&) = delete;
  ~Fallible() { heap.fallible = outer_; }

 private:
  bool outer_;
};

}  // namespace weft::sim
