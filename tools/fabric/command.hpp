#pragma once

#include <optional>
#include <string>

#include "fabric/diff.hpp"
#include "fabric/discovery.hpp"

namespace weft::fabric {

struct Options {
  std::optional<std::string> cache, load_cache, diff, name_map;
  std::string checks{Checks::kDefault};
  ScanOptions scan;
  bool dot = false, json = false;
};

/// `weft fabric`. Returns the exit status, and throws on trouble.
int run(const Options& options);

}  // namespace weft::fabric
