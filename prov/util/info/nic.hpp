#pragma once

#include <rdma/fabric.h>

#include "fi/link.hpp"

namespace weft {

/// Describes the surveyed device as fi_nic(3) does. fi_freeinfo closes the result and fi_dupinfo copies it.
fid_nic* make_nic(const LinkSurvey& survey);

}  // namespace weft
