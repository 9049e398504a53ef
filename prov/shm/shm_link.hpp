#pragma once

#include "fi/link.hpp"

namespace weft::shm {

/// The link between endpoints of one user on one host. docs/shm.md describes it.
extern const LinkType kLinkType;

}  // namespace weft::shm
