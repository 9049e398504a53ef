// What differs between two fabrics. Nodes are matched by GUID and ports by number.
#pragma once

#include <string_view>
#include <vector>

#include "fabric/model.hpp"

namespace weft::fabric {

/// The keys of --diffcheck.
struct Checks {
  static constexpr std::string_view kDefault = "sw,ca,router,port";

  /// Reads keys separated by commas. Throws, with the list of keys, on an unknown one.
  static Checks parse(std::string_view keys);

  /// Whether nodes of this kind that come or go are reported.
  [[nodiscard]] bool lists(Kind kind) const noexcept { return kinds[static_cast<std::size_t>(kind)]; }
  /// Whether nodes of this kind are compared. Naming no kind means all of them.
  [[nodiscard]] bool compares(Kind kind) const noexcept { return lists(kind) || kinds == decltype(kinds){}; }

  std::array<bool, kKinds.size()> kinds{};
  bool port = false, lid = false, description = false, link = false;
};

/// At least one side has a cable. A side without one is null.
struct PortChange {
  const Port* before = nullptr;
  const Port* after = nullptr;
  bool cable = false, guid = false, lid = false, link = false;
  /// The far end is the same port, but this about it differs.
  bool far_guid = false, far_lid = false, far_description = false;

  [[nodiscard]] const Port& port() const noexcept { return after != nullptr ? *after : *before; }
};

/// A side on which the node does not exist is null, and nothing else is set.
struct NodeChange {
  const Node* before = nullptr;
  const Node* after = nullptr;
  bool lid = false, description = false, port_count = false;
  std::vector<PortChange> ports;

  [[nodiscard]] const Node& node() const noexcept { return after != nullptr ? *after : *before; }
  [[nodiscard]] bool header_differs() const noexcept { return lid || description || port_count; }
};

/// A node, or the cable on one port, that one side has and the other side's scan could not see.
struct Unseen {
  const Node* node;
  const Port* port;
  bool in_before;
};

/// Points into both fabrics.
struct Diff {
  const Fabric& before;
  const Fabric& after;
  /// By kind, then GUID.
  std::vector<NodeChange> changes;
  std::vector<Unseen> unseen;
};

Diff compare(const Fabric& before, const Fabric& after, const Checks& checks);

}  // namespace weft::fabric
