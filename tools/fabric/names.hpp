// What nodes are called in output.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "fabric/model.hpp"

namespace weft::fabric {

/// `bytes` as UTF-8 text on one line: control characters and invalid bytes become \xNN.
std::string printable(std::string_view bytes);

/// A node name map.
class Names {
 public:
  Names() = default;
  /// Reads lines of `<guid> "<name>"`. Throws if one is malformed.
  Names(std::string_view source, std::string_view contents);

  [[nodiscard]] bool has(const Node& node) const { return names_.contains(node.guid); }
  /// The node's name in the map, or else its description. Printable.
  [[nodiscard]] std::string of(const Node& node) const;
  /// About lines that were passed over.
  [[nodiscard]] const std::vector<std::string>& warnings() const noexcept { return warnings_; }

 private:
  struct Entry {
    std::string name;
    std::uint32_t line;
  };
  std::unordered_map<Guid, Entry> names_;
  std::vector<std::string> warnings_;
};

}  // namespace weft::fabric
