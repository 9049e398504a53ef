// The one provider that this plug-in holds.
#pragma once

#include <rdma/providers/fi_prov.h>

#include <span>

#include "fi/link.hpp"

namespace weft {

struct Identity {
  /// Not const: libfabric writes into it.
  fi_provider provider{.name = "weft"};
  std::span<const LinkType* const> links;
};

inline constinit Identity identity;

}  // namespace weft
