// Everything that needs InfiniBand's management libraries. The build picks one implementation.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "fabric/model.hpp"

namespace weft::fabric {

/// Empty or zero leaves the choice to the library.
struct ScanOptions {
  std::string adapter;
  int port = 0;
  unsigned timeout_ms = 0;
  std::uint64_t management_key = 0;
};

/// Scans the live subnet. It sends queries only.
Fabric discover(const ScanOptions& options);

/// Reads what `ibnetdiscover --cache` wrote.
Fabric read_binary_cache(std::string_view source, std::string_view bytes);

}  // namespace weft::fabric
