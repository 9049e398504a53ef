#include "fabric/model.hpp"

#include <algorithm>
#include <cerrno>
#include <tuple>

#include "base/text.hpp"

namespace weft::fabric {
namespace {

template <typename Ports>
auto position(Ports& ports, unsigned number) {
  // A fully listed switch has each port at its own index.
  if (number < ports.size() && ports[number].number == number) return ports.begin() + number;
  return std::partition_point(ports.begin(), ports.end(),
                              [&](const Port& port) { return port.number < number; });
}

Port& listed_port(Node& node, std::uint8_t number) {
  const auto place = position(node.ports, number);
  if (place != node.ports.end() && place->number == number) return *place;
  return *node.ports.insert(place, Port{.number = number});
}

template <typename T, typename Less>
void sort_unless_sorted(std::vector<T>& items, Less less) {
  if (!std::is_sorted(items.begin(), items.end(), less)) std::stable_sort(items.begin(), items.end(), less);
}

void check_ports(std::string_view source, Node& node) {
  sort_unless_sorted(node.ports,
                     [](const Port& one, const Port& other) { return one.number < other.number; });
  const Port* previous = nullptr;
  for (const Port& port : node.ports) {
    if (port.number > node.port_count || (port.number == 0 && node.kind != Kind::kSwitch))
      malformed(source, port.line, text("node {:#018x} has no port {}", node.guid, port.number));
    if (port.number == 0 && (port.far_number != 0 || port.unanswered))
      malformed(source, port.line, "port 0 cannot have a cable");
    if (previous != nullptr && previous->number == port.number)
      malformed(source, port.line, text("port {} of node {:#018x} is listed twice", port.number, node.guid));
    previous = &port;
  }
}

}  // namespace

const KindWords& words(Kind kind) noexcept {
  static constexpr std::array<KindWords, 3> kWords{{{"switch", "Switch", "S-", "switchguid="},
                                                    {"adapter", "Ca", "H-", "caguid="},
                                                    {"router", "Rt", "R-", "rtguid="}}};
  return kWords[static_cast<std::size_t>(kind)];
}

const Port* Node::port(unsigned number) const noexcept {
  const auto place = position(ports, number);
  return place != ports.end() && place->number == number ? &*place : nullptr;
}

const Port& Node::address(unsigned number) const noexcept {
  static constexpr Port kUnlisted{};
  const Port* found = port(kind == Kind::kSwitch ? 0 : number);
  return found != nullptr ? *found : kUnlisted;
}

void malformed(std::string_view source, std::uint32_t line, std::string_view cause) {
  if (line == 0) refuse(EINVAL, "{}: {}", source, cause);
  refuse(EINVAL, "{}:{}: {}", source, line, cause);
}

Fabric::Fabric(std::string_view source, std::vector<Node> nodes, Ends ends, Blocks blocks)
    : nodes_(std::move(nodes)), blocks_(std::move(blocks)) {
  sort_unless_sorted(nodes_, [](const Node& one, const Node& other) {
    return std::tie(one.kind, one.guid) < std::tie(other.kind, other.guid);
  });
  by_guid_.reserve(nodes_.size());
  for (Node& node : nodes_) {
    if (!by_guid_.emplace(node.guid, &node).second)
      malformed(source, node.line, text("node {:#018x} is listed twice", node.guid));
    check_ports(source, node);
  }
  for (Node& node : nodes_) {
    // By index, and on a copy: a cable between two ports of this node may add a port to it.
    for (std::size_t index = 0; index < node.ports.size(); ++index)
      if (node.ports[index].far_number != 0 && node.ports[index].far == nullptr)
        join(source, node, Port(node.ports[index]), ends);
  }
}

void Fabric::join(std::string_view source, Node& node, const Port& port, Ends ends) {
  const auto reject = [&](std::string_view cause) {
    malformed(source, port.line,
              text("port {} of node {:#018x} leads to port {} of node {:#018x}, {}", port.number, node.guid,
                   port.far_number, port.far_guid, cause));
  };
  const auto found = by_guid_.find(port.far_guid);
  if (found == by_guid_.end())
    reject(ends == Ends::kBoth ? "which is not listed: is the file cut off?" : "which is not listed");
  Node& far = *found->second;
  if (port.far_number > far.port_count) reject("which has no such port");
  if (&far == &node && port.far_number == port.number) reject("which is itself");

  Port& back = listed_port(far, port.far_number);
  if (back.far_number == 0 && ends == Ends::kBoth) reject("which does not lead back: is the file cut off?");
  if (back.far_number != 0 && (back.far_guid != node.guid || back.far_number != port.number))
    reject(text("which is cabled to port {} of node {:#018x}", back.far_number, back.far_guid));
  back.far_guid = node.guid;
  back.far_number = port.number;
  back.far = &node;
  back.unanswered = false;
  listed_port(node, port.number).far = &far;
}

const Node* Fabric::find(Guid guid) const noexcept {
  const auto found = by_guid_.find(guid);
  return found != by_guid_.end() ? found->second : nullptr;
}

const Node* Fabric::counterpart(const Node& node) const noexcept {
  const Node* found = find(node.guid);
  return found != nullptr && found->kind == node.kind ? found : nullptr;
}

void Fabric::mark_unanswered(Guid node, std::uint8_t port) {
  Node& owner = *by_guid_.at(node);
  if (port == 0 || port > owner.port_count) return;
  Port& marked = listed_port(owner, port);
  marked.unanswered = marked.far == nullptr;
}

std::size_t Fabric::unanswered_ports() const noexcept {
  std::size_t count = 0;
  for (const Node& node : nodes_)
    for (const Port& port : node.ports) count += port.unanswered ? 1 : 0;
  return count;
}

bool is_first_end(const Node& node, const Port& port) noexcept {
  return std::tuple(node.kind == Kind::kSwitch, node.guid, port.number) <
         std::tuple(port.far->kind == Kind::kSwitch, port.far_guid, port.far_number);
}

}  // namespace weft::fabric
