#include "json.hpp"

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "info/features.hpp"

namespace weft {
namespace {

using Json = nlohmann::ordered_json;
using fabric::Names;
using fabric::Node;
using fabric::Port;

std::string dump(const Json& document) {
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json or_null(std::string_view words) { return words.empty() ? Json() : Json(words); }

/// A string, because many JSON readers round numbers past 2^53.
Json guid(fabric::Guid value) { return text("{:#018x}", value); }

Json guid_or_null(fabric::Guid value) { return value != 0 ? guid(value) : Json(); }

Json flag_names(std::initializer_list<std::pair<const char*, bool>> flags) {
  Json list = Json::array();
  for (const auto& [name, set] : flags)
    if (set) list.push_back(name);
  return list;
}

Json describe(const Node& node, const Port* port, const Names& names) {
  if (port == nullptr) return {};
  const Port& address = node.address(port->number);
  Json result{{"number", port->number},
              {"guid", guid_or_null(address.guid)},
              {"lid", or_null(address.lid)},
              {"lmc", or_null(address.lmc)},
              {"link", port->rate.empty() ? Json() : Json(port->rate.word())},
              {"unanswered", port->unanswered},
              {"to", nullptr}};
  if (port->far != nullptr)
    result["to"] = {
        {"guid", guid(port->far_guid)}, {"name", names.of(*port->far)}, {"port", port->far_number}};
  return result;
}

Json describe(const Node* node, const Names& names) {
  if (node == nullptr) return {};
  Json ports = Json::array();
  for (const Port& port : node->ports) ports.push_back(describe(*node, &port, names));
  return {{"guid", guid(node->guid)},
          {"kind", words(node->kind).noun},
          {"name", names.of(*node)},
          {"description", or_null(fabric::printable(node->description))},
          {"vendor", or_null(node->vendor)},
          {"device", or_null(node->device)},
          {"system_guid", guid_or_null(node->system_guid)},
          {"port_count", node->port_count},
          {"ports", std::move(ports)}};
}

Json describe(const fabric::NodeChange& change, const Names& names) {
  Json ports = Json::array();
  for (const fabric::PortChange& port : change.ports) {
    ports.push_back({{"number", port.port().number},
                     {"changed", flag_names({{"cable", port.cable},
                                             {"guid", port.guid},
                                             {"lid", port.lid},
                                             {"link", port.link},
                                             {"far_guid", port.far_guid},
                                             {"far_lid", port.far_lid},
                                             {"far_description", port.far_description}})}});
  }
  return {{"guid", guid(change.node().guid)},
          {"changed", flag_names({{"gone", change.after == nullptr},
                                  {"added", change.before == nullptr},
                                  {"lid", change.lid},
                                  {"description", change.description},
                                  {"port_count", change.port_count}})},
          {"ports", std::move(ports)},
          {"old", describe(change.before, names)},
          {"new", describe(change.after, names)}};
}

Json describe(const info::Answer& answer) {
  Json refusals = Json::array(), offer;
  for (const Refusal& refusal : answer.refusals)
    refusals.push_back({{"field", refusal.field}, {"wanted", refusal.wanted}, {"offered", refusal.offered}});
  if (answer.offer)
    for (const auto& [name, value] : info::main_fields(*answer.offer)) offer[name] = value;
  return {{"name", answer.label},           {"accepted", answer.offer != nullptr},
          {"optional", answer.optional},    {"refusals", std::move(refusals)},
          {"cause", or_null(answer.cause)}, {"offer", std::move(offer)}};
}

}  // namespace

std::string to_json(const HostLinks& links, const std::vector<info::Answer>& answers) {
  Json list = Json::array(), features = Json::array(), requests = Json::array();
  for (const LinkStatus& link : links.all)
    list.push_back({{"name", link.type->name}, {"state", link.state()}, {"detail", link.detail()}});
  for (const Feature& feature : kFeatures) {
    Json suppliers = Json::object();
    for (const LinkStatus& link : links.all)
      if (link.usable()) suppliers[link.type->name] = name_of(feature.supplier(link.survey.level));
    features.push_back({{"name", feature.name},
                        {"supplier", std::move(suppliers)},
                        {"framework", or_null(feature.otherwise)}});
  }
  for (const info::Answer& answer : answers) requests.push_back(describe(answer));
  return dump(
      {{"links", std::move(list)}, {"features", std::move(features)}, {"requests", std::move(requests)}});
}

std::string to_json(const doctor::Findings& findings, bool ready) {
  Json list = Json::array();
  for (const doctor::Finding& finding : findings) {
    list.push_back({{"verdict", name_of(finding.verdict)},
                    {"subject", finding.subject},
                    {"detail", finding.detail},
                    {"fix", or_null(finding.fix)}});
  }
  return dump({{"ready", ready}, {"findings", std::move(list)}});
}

std::string to_json(const fabric::Fabric& fabric, const Names& names) {
  Json nodes = Json::array();
  for (const Node& node : fabric.nodes()) nodes.push_back(describe(&node, names));
  return dump({{"partial", fabric.unanswered_ports() != 0}, {"nodes", std::move(nodes)}});
}

std::string to_json(const fabric::Diff& diff, const std::vector<fabric::Event>& events, const Names& names) {
  Json changes = Json::array(), summary = Json::array();
  for (const fabric::NodeChange& change : diff.changes) changes.push_back(describe(change, names));
  for (const fabric::Event& event : events)
    summary.push_back({{"what", event.what}, {"detail", event.detail}});
  return dump({{"equal", diff.changes.empty()},
               {"partial", diff.before.unanswered_ports() + diff.after.unanswered_ports() != 0},
               {"changes", std::move(changes)},
               {"summary", std::move(summary)}});
}

}  // namespace weft
