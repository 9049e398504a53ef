// The calls to fi_getinfo that `weft info` stands in for.
#pragma once

#include <rdma/fabric.h>

#include <cstdint>
#include <string>
#include <vector>

#include "link_status.hpp"

namespace weft::info {

/// As fi_info(1) spells them. Empty means not given.
struct HintFlags {
  /// openmpi, mpich or intel-mpi.
  std::string program;
  std::string caps, mode, endpoint_type, address_format, domain, fabric;
};

struct Request {
  std::string label;
  std::uint32_t version;
  Info hints;
  /// The program asks again with less if this is refused.
  bool optional = false;
};

/// The program's requests, or else one of wildcards, each with the other flags applied. Throws on an unknown
/// name.
std::vector<Request> make_requests(const HintFlags& flags);

/// libfabric's name for a value.
std::string spell(const void* value, fi_type type);

}  // namespace weft::info
