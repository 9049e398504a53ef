#include "fabric/diff.hpp"

#include <strings.h>

#include <algorithm>
#include <cerrno>
#include <tuple>
#include <unordered_set>

#include "base/text.hpp"
#include "fabric/names.hpp"
#include "fabric/scanner.hpp"

namespace weft::fabric {
namespace {

template <typename T>
bool known_to_differ(const std::optional<T>& one, const std::optional<T>& other) {
  return one && other && *one != *other;
}

bool known_to_differ(Guid one, Guid other) { return one != 0 && other != 0 && one != other; }

bool lids_differ(const Port& one, const Port& other) {
  return known_to_differ(one.lid, other.lid) || known_to_differ(one.lmc, other.lmc);
}

/// As ibnetdiscover prints it.
std::string blanked(std::string description) {
  std::replace_if(
      description.begin(), description.end(), [](char letter) { return letter < ' ' || letter > '~'; }, ' ');
  return description;
}

bool descriptions_differ(const Node& one, const Node& other) {
  const std::string &first = one.description, &second = other.description;
  if (first == second || first.empty() || second.empty()) return false;
  return blanked(first) != second && blanked(second) != first && printable(first) != printable(second);
}

const Port* cabled_port(const Node& node, unsigned number) {
  const Port* port = node.port(number);
  return port != nullptr && port->far != nullptr ? port : nullptr;
}

/// The part of `known` that the scan of `scanned` could not see, because of ports that did not answer.
class BlindSpot {
 public:
  BlindSpot(const Fabric& known, const Fabric& scanned) : scanned_(scanned) {
    std::vector<const Node*> frontier;
    const auto cross = [&](const Port* port) {
      if (port != nullptr && scanned.counterpart(*port->far) == nullptr && nodes_.insert(port->far).second)
        frontier.push_back(port->far);
    };
    for (const Node& node : scanned.nodes())
      for (const Port& port : node.ports)
        if (const Node* same = port.unanswered ? known.counterpart(node) : nullptr)
          cross(cabled_port(*same, port.number));
    while (!frontier.empty()) {
      const Node& node = *frontier.back();
      frontier.pop_back();
      // A scan passes through switches only.
      if (node.kind != Kind::kSwitch) continue;
      for (const Port& port : node.ports) cross(cabled_port(node, port.number));
    }
  }

  [[nodiscard]] bool hides(const Node& node) const { return nodes_.contains(&node); }

  /// A switch is asked about each of its ports, but an adapter's port is seen only from its far end.
  [[nodiscard]] bool hides(const Node& node, const Port& port) const {
    if (unanswered(node, port.number)) return true;
    return node.kind != Kind::kSwitch && (hides(*port.far) || unanswered(*port.far, port.far_number));
  }

 private:
  [[nodiscard]] bool unanswered(const Node& node, unsigned number) const {
    const Node* same = scanned_.counterpart(node);
    const Port* port = same != nullptr ? same->port(number) : nullptr;
    return port != nullptr && port->unanswered;
  }

  const Fabric& scanned_;
  std::unordered_set<const Node*> nodes_;
};

class Comparison {
 public:
  Comparison(const Fabric& before, const Fabric& after, const Checks& checks)
      : diff_{before, after}, checks_(checks), hidden_now_(before, after), hidden_then_(after, before) {}

  Diff run() {
    for (const Node& node : diff_.before.nodes()) {
      if (const Node* now = diff_.after.counterpart(node))
        compare_nodes(node, *now);
      else
        add_lone({.before = &node}, hidden_now_);
    }
    const auto added = static_cast<std::ptrdiff_t>(diff_.changes.size());
    for (const Node& node : diff_.after.nodes())
      if (diff_.before.counterpart(node) == nullptr) add_lone({.after = &node}, hidden_then_);
    std::inplace_merge(diff_.changes.begin(), diff_.changes.begin() + added, diff_.changes.end(),
                       [](const NodeChange& one, const NodeChange& other) {
                         return std::tie(one.node().kind, one.node().guid) <
                                std::tie(other.node().kind, other.node().guid);
                       });
    return std::move(diff_);
  }

 private:
  void add_lone(NodeChange change, const BlindSpot& blind) {
    if (!checks_.lists(change.node().kind)) return;
    if (blind.hides(change.node()))
      diff_.unseen.push_back({&change.node(), nullptr, change.before != nullptr});
    else
      diff_.changes.push_back(std::move(change));
  }

  void compare_nodes(const Node& before, const Node& after) {
    if (!checks_.compares(before.kind)) return;
    NodeChange change{.before = &before,
                      .after = &after,
                      .lid = checks_.lid && lids_differ(before.address(0), after.address(0)),
                      .description = checks_.description && descriptions_differ(before, after),
                      .port_count = (checks_.port || checks_.lid || checks_.description) &&
                                    before.port_count != after.port_count};
    for (unsigned number = 1; number <= std::max(before.port_count, after.port_count); ++number) {
      PortChange port{cabled_port(before, number), cabled_port(after, number)};
      if (port.before == nullptr && port.after == nullptr) continue;
      if (port.before != nullptr && port.after != nullptr ? compare_ports(change, port)
                                                          : lone_cable(change, port))
        change.ports.push_back(port);
    }
    if (change.header_differs() || !change.ports.empty()) diff_.changes.push_back(std::move(change));
  }

  bool lone_cable(const NodeChange& owner, PortChange& change) {
    if (!checks_.port) return false;
    const bool lost = change.before != nullptr;
    const Node& node = lost ? *owner.before : *owner.after;
    change.cable = !(lost ? hidden_now_ : hidden_then_).hides(node, change.port());
    if (!change.cable) diff_.unseen.push_back({&node, &change.port(), lost});
    return change.cable;
  }

  bool compare_ports(const NodeChange& owner, PortChange& change) const {
    const Port &before = *change.before, &after = *change.after;
    change.lid = checks_.lid && lids_differ(before, after);
    change.link = checks_.link && before.rate.differs(after.rate);
    if (checks_.port) {
      change.cable = before.far_guid != after.far_guid || before.far_number != after.far_number ||
                     before.far->kind != after.far->kind;
      change.guid =
          known_to_differ(owner.before->address(before.number).guid, owner.after->address(after.number).guid);
    }
    if (checks_.port && !change.cable) {
      const Port &far_before = before.far->address(before.far_number),
                 &far_after = after.far->address(after.far_number);
      change.far_guid = known_to_differ(far_before.guid, far_after.guid);
      change.far_lid = checks_.lid && known_to_differ(far_before.lid, far_after.lid);
      change.far_description = checks_.description && descriptions_differ(*before.far, *after.far);
    }
    return change.cable || change.guid || change.lid || change.link || change.far_guid || change.far_lid ||
           change.far_description;
  }

  Diff diff_;
  const Checks& checks_;
  BlindSpot hidden_now_, hidden_then_;
};

}  // namespace

Checks Checks::parse(std::string_view keys) {
  Checks checks;
  const std::array<std::pair<const char*, bool*>, 7> known{{{"sw", &checks.kinds[0]},
                                                            {"ca", &checks.kinds[1]},
                                                            {"router", &checks.kinds[2]},
                                                            {"port", &checks.port},
                                                            {"lid", &checks.lid},
                                                            {"nodedesc", &checks.description},
                                                            {"link", &checks.link}}};
  for (std::size_t start = 0, end = 0; start <= keys.size(); start = end + 1) {
    end = std::min(keys.find(',', start), keys.size());
    const std::string key(trimmed(keys.substr(start, end - start)));
    const auto* const found = std::find_if(known.begin(), known.end(), [&](const auto& entry) {
      return strcasecmp(entry.first, key.c_str()) == 0;
    });
    if (found == known.end())
      refuse(EINVAL,
             "--diffcheck: unknown key '{}'; the keys are sw, ca, router, port, lid, nodedesc and link",
             printable(key));
    *found->second = true;
  }
  return checks;
}

Diff compare(const Fabric& before, const Fabric& after, const Checks& checks) {
  return Comparison(before, after, checks).run();
}

}  // namespace weft::fabric
