// Our own format, which docs/snapshot-format.md defines. Every version ever written must stay readable.
#pragma once

#include <string>
#include <string_view>

#include "fabric/model.hpp"
#include "fabric/names.hpp"

namespace weft::fabric {

inline constexpr std::string_view kSnapshotMagic = "weft-fabric";
inline constexpr unsigned kSnapshotVersion = 1;

/// Skips whatever precedes the line that starts with kSnapshotMagic.
Fabric read_snapshot(std::string_view source, std::string_view contents);
/// Names appear in comments only.
std::string write_snapshot(const Fabric& fabric, const Names& names);

}  // namespace weft::fabric
