#pragma once

#include <string>
#include <variant>

#include "worker/protocol.hpp"

namespace weft::bench {

enum class Interface { kLibfabric, kMpi };

struct Options {
  Order order;
  std::string launcher;
  bool serve = false;
};

/// Also initialises Google Benchmark. Returns an exit status if there is nothing more to do.
std::variant<Options, int> parse_options(Interface interface, int argc, char** argv);

}  // namespace weft::bench
