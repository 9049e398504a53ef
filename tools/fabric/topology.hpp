// ibnetdiscover's text.
#pragma once

#include <string>
#include <string_view>

#include "fabric/diff.hpp"
#include "fabric/model.hpp"
#include "fabric/names.hpp"
#include "fabric/scanner.hpp"

namespace weft::fabric {

/// Our one addition to the format, followed by a port number. Other readers see a comment.
inline constexpr std::string_view kUnansweredComment = "# No answer from port ";

/// Whether the line belongs to a node's record, as against a prompt or a warning above the data.
bool is_topology_data(Scanner line);
Fabric read_topology(std::string_view source, std::string_view contents);

std::string write_topology(const Fabric& fabric, const Names& names);
/// The lines that differ, marked "<" and ">", under their nodes.
std::string write_topology(const Diff& diff, const Names& names);

}  // namespace weft::fabric
