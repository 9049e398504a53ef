// What --json prints, for every command. The manual documents each shape.
#pragma once

#include <string>
#include <vector>

#include "doctor/checks.hpp"
#include "fabric/summary.hpp"
#include "info_command.hpp"

namespace weft {

std::string to_json(const HostLinks& links, const std::vector<info::Answer>& answers);
std::string to_json(const doctor::Findings& findings, bool ready);
std::string to_json(const fabric::Fabric& fabric, const fabric::Names& names);
std::string to_json(const fabric::Diff& diff, const std::vector<fabric::Event>& events,
                    const fabric::Names& names);

}  // namespace weft
