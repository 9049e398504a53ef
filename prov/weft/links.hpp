#pragma once

#include <span>

#include "fi/link.hpp"

namespace weft {

/// Weft's own links, in order of preference.
std::span<const LinkType* const> all_links() noexcept;

}  // namespace weft
