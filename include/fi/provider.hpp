// Turns a list of links into a libfabric provider.
#pragma once

#include <rdma/providers/fi_prov.h>

#include <span>

#include "fi/link.hpp"

namespace weft {

/// Returns what fi_prov_ini must return. It opens nothing. A plug-in holds one provider; `name` and `links`
/// must be static. Among links of one reach, earlier ones are preferred.
fi_provider* make_provider(const char* name, std::span<const LinkType* const> links) noexcept;

}  // namespace weft
