// Pictures, in Graphviz's language.
#pragma once

#include <string>

#include "fabric/diff.hpp"
#include "fabric/names.hpp"

namespace weft::fabric {

/// Draws the new fabric, and what it lost. A fabric alone is drawn as its diff with itself.
std::string write_dot(const Diff& diff, const Names& names);

}  // namespace weft::fabric
