// Tells the formats apart by their contents.
#pragma once

#include <string>
#include <string_view>

#include "fabric/model.hpp"

namespace weft::fabric {

/// Undoes what editors and terminals add: a byte-order mark, UTF-16, lone carriage returns, colour codes.
std::string decode_text(std::string_view source, std::string bytes);

/// Reads a snapshot or ibnetdiscover's output.
Fabric read_text(std::string_view source, std::string_view contents);

bool is_binary_cache(std::string_view bytes) noexcept;
/// Throws if ibnetdiscover's cache is cut off or inconsistent. libibnetdisc would give no cause, or trust a
/// port number that lies outside its node.
void check_binary_cache(std::string_view source, std::string_view bytes);

}  // namespace weft::fabric
