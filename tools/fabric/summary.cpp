#include "fabric/summary.hpp"

#include <unordered_map>
#include <unordered_set>

#include "base/text.hpp"

namespace weft::fabric {
namespace {

std::string lid_of(const Port& port) {
  std::string result = port.lid ? text("{}", *port.lid) : "?";
  return port.lmc.value_or(0) != 0 ? text("{} (LMC {})", result, *port.lmc) : result;
}

std::string_view verdict(const Rate& before, const Rate& after) {
  if (before.gigabits() == 0 || after.gigabits() == 0 || before.gigabits() == after.gigabits())
    return "link changed";
  return after.gigabits() < before.gigabits() ? "link degraded" : "link improved";
}

class Summary {
 public:
  Summary(const Diff& diff, const Names& names) : diff_(diff), names_(names) {}

  std::vector<Event> run() {
    for (const Node& node : diff_.before.nodes())
      if (diff_.after.counterpart(node) == nullptr) find_successor(node);

    for (const NodeChange& change : diff_.changes) describe_node(change);
    // When two hosts swap switch ports, it is the hosts' cables that moved.
    for (const bool switches : {false, true})
      for (const NodeChange& change : diff_.changes)
        if ((change.node().kind == Kind::kSwitch) == switches)
          for (const PortChange& port : change.ports) describe_move(change.node(), port);
    for (const NodeChange& change : diff_.changes)
      for (const PortChange& port : change.ports) describe_port(change, port);

    for (const Unseen& unseen : diff_.unseen) {
      add("unknown", text("{} was not reached by the {} scan",
                          unseen.port != nullptr ? "the cable on " + label(*unseen.node, unseen.port->number)
                                                 : label(*unseen.node),
                          unseen.in_before ? "new" : "old"));
    }
    return std::move(events_);
  }

 private:
  /// A node replaces another if it is new, of the same kind, and plugged in where the other was.
  void find_successor(const Node& gone) {
    for (const Port& port : gone.ports) {
      const Node* neighbour = port.far != nullptr ? diff_.after.counterpart(*port.far) : nullptr;
      const Port* socket = neighbour != nullptr ? neighbour->port(port.far_number) : nullptr;
      const Node* fresh = socket != nullptr ? socket->far : nullptr;
      if (fresh == nullptr || fresh->kind != gone.kind || diff_.before.counterpart(*fresh) != nullptr)
        continue;
      if (!partners_.emplace(fresh, &gone).second) continue;
      partners_.emplace(&gone, fresh);
      return;
    }
  }

  [[nodiscard]] const Node* partner(const Node& node) const {
    const auto found = partners_.find(&node);
    return found != partners_.end() ? found->second : nullptr;
  }

  void describe_replacement(const Node& gone, const Node& fresh) {
    add_once(text("{} replaced", words(gone.kind).noun), text("{} by {}", label(gone), label(fresh)));
  }

  void describe_node(const NodeChange& change) {
    const Node& node = change.node();
    if (const Node* other = partner(node)) {
      if (change.before != nullptr) describe_replacement(node, *other);
    } else if (change.before == nullptr || change.after == nullptr) {
      add(change.after == nullptr ? "node gone" : "node added",
          text("{} {}", words(node.kind).noun, label(node)));
      told_.insert(&node);
    }
    if (change.lid) describe_lid(*change.before, *change.after, 0);
    if (change.description) describe_description(*change.before, *change.after);
    if (change.port_count)
      add("port count changed",
          text("{} from {} to {}", label(node), change.before->port_count, node.port_count));
  }

  void describe_move(const Node& node, const PortChange& change) {
    if (!change.cable || change.before == nullptr || change.after == nullptr) return;
    const Port &before = *change.before, &after = *change.after;
    if (is_told(before) || is_told(after)) return;
    tell(before);
    tell(after);
    if (partner(*before.far) == after.far) {
      describe_replacement(*before.far, *after.far);
      if (before.far_number == after.far_number) return;
    }
    add("cable moved",
        text("{} from {} to {}", label(node, after.number), far_label(before), far_label(after)));
  }

  void describe_port(const NodeChange& owner, const PortChange& change) {
    if (change.cable) {
      describe_cable("cable removed", *owner.before, change.before);
      describe_cable("cable added", *owner.after, change.after);
    }
    if (change.before == nullptr || change.after == nullptr) return;
    const Port &before = *change.before, &after = *change.after;
    if (change.lid) describe_lid(*owner.before, *owner.after, after.number);
    if (change.far_lid) describe_lid(*before.far, *after.far, after.far_number);
    if (change.guid) describe_guid(*owner.before, *owner.after, after.number);
    if (change.far_guid) describe_guid(*before.far, *after.far, after.far_number);
    if (change.far_description) describe_description(*before.far, *after.far);
    if (change.link)
      add_once(verdict(before.rate, after.rate), text("{} from {} to {}", cable_label(*owner.after, after),
                                                      before.rate.word(), after.rate.word()));
  }

  /// Says nothing of a cable that came or went with its far node.
  void describe_cable(std::string_view what, const Node& node, const Port* port) {
    if (port == nullptr || is_told(*port) || told_.contains(port->far)) return;
    tell(*port);
    add(what, cable_label(node, *port));
  }

  void describe_lid(const Node& before, const Node& after, unsigned number) {
    add_once("LID changed", text("{} from {} to {}", address_label(after, number),
                                 lid_of(before.address(number)), lid_of(after.address(number))));
  }

  void describe_guid(const Node& before, const Node& after, unsigned number) {
    add_once("port GUID changed", text("{} from {:#018x} to {:#018x}", address_label(after, number),
                                       before.address(number).guid, after.address(number).guid));
  }

  void describe_description(const Node& before, const Node& after) {
    add_once("description changed", text(R"({} from "{}" to "{}")", label(after),
                                         printable(before.description), printable(after.description)));
  }

  [[nodiscard]] bool is_told(const Port& port) const { return told_.contains(&port); }
  void tell(const Port& port) { told_.insert({&port, port.far->port(port.far_number)}); }

  /// With the GUID, because descriptions need not be unique.
  [[nodiscard]] std::string label(const Node& node) const {
    return text("\"{}\" ({:#018x})", names_.of(node), node.guid);
  }
  [[nodiscard]] std::string label(const Node& node, unsigned port) const {
    return text("{} port {}", label(node), port);
  }
  [[nodiscard]] std::string far_label(const Port& port) const { return label(*port.far, port.far_number); }
  [[nodiscard]] std::string address_label(const Node& node, unsigned port) const {
    return node.kind == Kind::kSwitch ? label(node) : label(node, port);
  }
  [[nodiscard]] std::string cable_label(const Node& node, const Port& port) const {
    std::string first = label(node, port.number), second = far_label(port);
    if (!is_first_end(node, port)) first.swap(second);
    return text("{} -- {}", first, second);
  }

  void add(std::string_view what, std::string detail) {
    events_.push_back({std::string(what), std::move(detail)});
  }
  /// For what shows at both ends of a cable.
  void add_once(std::string_view what, std::string detail) {
    if (said_.insert(text("{}: {}", what, detail)).second) add(what, std::move(detail));
  }

  const Diff& diff_;
  const Names& names_;
  std::vector<Event> events_;
  /// Replaced nodes and their successors, both ways round.
  std::unordered_map<const Node*, const Node*> partners_;
  /// The nodes and the cable ends that an event already accounts for.
  std::unordered_set<const void*> told_;
  std::unordered_set<std::string> said_;
};

}  // namespace

std::vector<Event> summarize(const Diff& diff, const Names& names) { return Summary(diff, names).run(); }

}  // namespace weft::fabric
