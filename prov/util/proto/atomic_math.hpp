// What each atomic operation does to each datatype.
#pragma once

#include <rdma/fi_domain.h>

#include <cstddef>
#include <span>

namespace weft {

enum class AtomicCall { base, fetch, compare };

/// These take plain numbers, because callers and peers may name values that our headers lack.
[[nodiscard]] bool atomic_valid(unsigned datatype, unsigned op, AtomicCall call) noexcept;
/// The datatype must be valid.
[[nodiscard]] std::size_t atomic_element_size(unsigned datatype) noexcept;

/// How many buffers the operation reads: none, the operand, or the operand and the compare value.
[[nodiscard]] constexpr std::size_t atomic_inputs(unsigned op) noexcept {
  return op == FI_ATOMIC_READ ? 0 : op < FI_CSWAP ? 1 : 2;
}

/// Applies a valid operation to each whole element of `target`, atomically against all such calls in this
/// process. No pointer need be aligned; those that the operation does not use may be null.
void apply_atomic(unsigned datatype, unsigned op, std::span<std::byte> target, const std::byte* operand,
                  const std::byte* compare, std::byte* old) noexcept;

}  // namespace weft
