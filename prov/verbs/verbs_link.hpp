// The link over libibverbs, for InfiniBand and RoCE. docs/verbs.md describes it.
#pragma once

#include "fi/link.hpp"

namespace weft::verbs {

extern const LinkType kLinkType;

}  // namespace weft::verbs
