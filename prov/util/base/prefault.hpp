#pragma once

#include <cstddef>
#include <span>

namespace weft {

/// `bytes` are about to be copied to the start of `buffer`, and more will follow. If the buffer has no pages
/// yet, this has the kernel supply them in one call, which takes half as long as a fault for each.
void prefault_if_new(std::span<std::byte> buffer, std::span<const std::byte> bytes) noexcept;

}  // namespace weft
