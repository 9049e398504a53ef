#pragma once

#include <span>

#include "base/descriptor.hpp"
#include "fi/registrar.hpp"

struct uffd_msg;

namespace weft {

/// A userfaultfd that reports releases and never a fault: ranges are registered for write protection, and
/// nothing is ever protected. A thread that releases registered memory sleeps until its event is read.
class Userfault {
 public:
  enum class State : std::uint8_t {
    /// The range lies inside one registered mapping, and no release is under way in any.
    registered,
    unregistered,
    /// Some registered memory is being released, and the event may not have been read.
    changing,
  };

  /// Uses whichever way of opening one is allowed.
  Userfault();

  /// False if another userfaultfd owns part of the range.
  [[nodiscard]] bool add(MemoryRange range) const noexcept;
  void remove(MemoryRange range) const noexcept;
  /// One system call, whose cost does not depend on the size. Only for private anonymous memory.
  [[nodiscard]] State probe(MemoryRange range) const noexcept;
  /// Returns the number of events, and does not wait for any.
  [[nodiscard]] std::size_t read(std::span<uffd_msg> events) const noexcept;
  [[nodiscard]] int descriptor() const noexcept { return descriptor_.get(); }

 private:
  Descriptor descriptor_;
};

/// Throws unless probe() behaves as described, which no manual promises and older kernels do not.
void test_userfault();

}  // namespace weft
