// Capability negotiation, as fi_getinfo(3) defines it.
#pragma once

#include <rdma/fabric.h>

#include <cstdint>
#include <vector>

#include "info/refusals.hpp"

namespace weft {

/// Answers fi_getinfo with one entry, for fi_freeinfo. Throws FI_ENODATA with one line that names each
/// failing field, or why no link is usable; FI_EINVAL for a bad setting.
///
/// Returns null for a call that is not the user's and so deserves no log line: a utility provider looking for
/// something to layer over, or one of our own links looking at the other providers.
fi_info* negotiate(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
                   const fi_info* hints);

/// The fields of `hints`, which may be null, for which negotiate() would refuse.
std::vector<Refusal> list_refusals(std::uint32_t version, const fi_info* hints);

/// For fi_domain and fi_endpoint, whose caller may have changed the answer. Throws FI_EINVAL.
void check_info(std::uint32_t version, const fi_info& info);

/// Whether `info` or the PROGRESS setting asks for a progress thread. Throws FI_EINVAL for a bad setting.
bool wants_auto_progress(const fi_info& info);

}  // namespace weft
