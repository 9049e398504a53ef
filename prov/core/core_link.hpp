// The link over another libfabric provider.
#pragma once

#include "fi/link.hpp"

namespace weft::core {

extern const LinkType kLinkType;

}  // namespace weft::core
