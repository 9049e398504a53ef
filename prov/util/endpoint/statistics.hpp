#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proto/engine.hpp"

namespace weft {

/// A figure of the endpoint, or "links.<link>.<figure>".
std::optional<std::uint64_t> statistic(Engine& engine, std::string_view name);

/// Appends all figures as one line of JSON.
void append_statistics(Engine& engine, const std::string& path);

}  // namespace weft
