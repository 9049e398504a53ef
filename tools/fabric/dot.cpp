#include "fabric/dot.hpp"

#include <unordered_map>

#include "base/text.hpp"

namespace weft::fabric {
namespace {

constexpr std::string_view kRemoved = ", color=red, fontcolor=red, style=dashed, penwidth=2";
constexpr std::string_view kAdded = ", color=green4, fontcolor=green4, penwidth=2";
constexpr std::string_view kChanged = ", color=orange, penwidth=2";
constexpr std::string_view kUnknown = ", color=gray50, fontcolor=gray50, style=dotted";

std::string escaped(std::string_view name) {
  std::string result;
  for (const char letter : name) {
    if (letter == '"' || letter == '\\') result += '\\';
    result += letter;
    // Graphviz expands HTML entities in every label.
    if (letter == '&') result += "amp;";
  }
  return result;
}

class Picture {
 public:
  Picture(const Diff& diff, const Names& names) : diff_(diff), names_(names) {
    for (const Unseen& unseen : diff.unseen) {
      if (unseen.port != nullptr)
        colour_cable(*unseen.port, kUnknown, unseen.in_before);
      else
        colour_record(*unseen.node, kUnknown, unseen.in_before);
    }
    for (const NodeChange& change : diff.changes) {
      if (change.before == nullptr || change.after == nullptr)
        colour_record(change.node(), change.after == nullptr ? kRemoved : kAdded, change.after == nullptr);
      if (change.header_differs()) styles_[change.after] = kChanged;
      for (const PortChange& port : change.ports) {
        if (port.lid || port.guid) styles_[change.after] = kChanged;
        if (port.link) colour_cable(*port.after, kChanged, false);
        if (port.cable && port.before != nullptr) colour_cable(*port.before, kRemoved, true);
        if (port.cable && port.after != nullptr) colour_cable(*port.after, kAdded, false);
      }
    }
  }

  std::string draw() {
    out_ = "graph fabric {\n  graph [rankdir=BT, overlap=false];\n  edge [fontsize=8];\n";
    for (const Node& node : diff_.after.nodes()) draw_node(node, false);
    if (&diff_.before != &diff_.after)
      for (const Node& node : diff_.before.nodes()) draw_node(node, true);
    return out_ + "}\n";
  }

 private:
  void colour_record(const Node& node, std::string_view style, bool old) {
    styles_[&node] = style;
    for (const Port& port : node.ports)
      if (port.far != nullptr) colour_cable(port, style, old);
  }

  void colour_cable(const Port& port, std::string_view style, bool old) {
    styles_[&port] = styles_[port.far->port(port.far_number)] = style;
    // The cable needs its far node in the picture, even if the checks leave that node out.
    if (old) styles_.emplace(port.far, "");
  }

  /// Of the old fabric, only what has a style is drawn.
  void draw_node(const Node& node, bool old) {
    if (!old || (styles_.contains(&node) && diff_.after.counterpart(node) == nullptr)) {
      constexpr std::array<std::string_view, kKinds.size()> kShapes{"box", "ellipse", "diamond"};
      out_ += text("  {} [label=\"{}\\n{:#018x}\", shape={}{}];\n", id(node), escaped(names_.of(node)),
                   node.guid, kShapes[static_cast<std::size_t>(node.kind)], style_of(&node));
    }
    for (const Port& port : node.ports) {
      if (port.far == nullptr || !is_first_end(node, port) || (old && !styles_.contains(&port))) continue;
      out_ +=
          text("  {} -- {} [taillabel=\"{}\", headlabel=\"{}\", label=\"{}\"{}];\n", id(node), id(*port.far),
               port.number, port.far_number, port.rate.empty() ? "" : port.rate.word(), style_of(&port));
    }
  }

  static std::string id(const Node& node) {
    return text("\"{}{:016x}\"", words(node.kind).prefix, node.guid);
  }

  [[nodiscard]] std::string_view style_of(const void* item) const {
    const auto found = styles_.find(item);
    return found != styles_.end() ? found->second : "";
  }

  const Diff& diff_;
  const Names& names_;
  /// By node, and by each end of a cable.
  std::unordered_map<const void*, std::string_view> styles_;
  std::string out_;
};

}  // namespace

std::string write_dot(const Diff& diff, const Names& names) { return Picture(diff, names).draw(); }

}  // namespace weft::fabric
