// A diff in words: one event for each thing that happened, however many lines it touches.
#pragma once

#include <string>
#include <vector>

#include "fabric/diff.hpp"
#include "fabric/names.hpp"

namespace weft::fabric {

struct Event {
  /// Such as "cable moved". The manual lists them, and scripts rely on them.
  std::string what;
  std::string detail;
};

std::vector<Event> summarize(const Diff& diff, const Names& names);

}  // namespace weft::fabric
