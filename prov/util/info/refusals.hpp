// Why a set of hints cannot be met.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "info/hints.hpp"

namespace weft {

struct Refusal {
  /// As a C program names it from an fi_info, such as "tx_attr->inject_size".
  std::string field;
  std::string wanted;
  std::string offered;
};

/// Every field of `hints` that fails. It does not look at the host.
std::vector<Refusal> refusals_of(std::uint32_t version, const Hints& hints);

/// One line.
std::string describe(const std::vector<Refusal>& refusals);

}  // namespace weft
