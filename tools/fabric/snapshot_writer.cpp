#include <set>

#include "base/text.hpp"
#include "fabric/snapshot.hpp"

namespace weft::fabric {
namespace {

/// A GUID that is derived from its node's is written as an offset, so that the node's is the only one to
/// edit.
std::string relative(Guid guid, Guid base) {
  constexpr Guid kNear = 255;
  if (guid - base <= kNear) return text("+{}", guid - base);
  if (base - guid <= kNear) return text("-{}", base - guid);
  return text("{:#018x}", guid);
}

std::string escaped(std::string_view description) {
  std::string result;
  for (const char letter : description) {
    if (letter == '"' || letter == '\\') result += '\\';
    result += letter;
  }
  return printable(result);
}

class Writer {
 public:
  explicit Writer(const Names& names) : names_(names) {}

  std::string write(const Fabric& fabric) {
    out_ = text("{} {}\n", kSnapshotMagic, kSnapshotVersion);
    if (fabric.unanswered_ports() != 0)
      out_ += "# partial: what lies behind the ports with to=? is unknown\n";
    for (const Node& node : fabric.nodes()) {
      write_node(node);
      for (const Port& port : node.ports) write_port(node, port);
    }
    out_ += '\n';
    for (const BlockId id : used_) write_block(id, fabric.blocks().at(id));
    out_ += "end\n";
    return std::move(out_);
  }

 private:
  void write_node(const Node& node) {
    out_ += text("\n{} {:#018x} \"{}\" ports={}", words(node.kind).noun, node.guid, escaped(node.description),
                 node.port_count);
    if (node.vendor) out_ += text(" vendor={:#x}", *node.vendor);
    if (node.device) out_ += text(" device={:#x}", *node.device);
    if (node.system_guid != 0) out_ += " system=" + relative(node.system_guid, node.guid);
    if (node.enhanced_port0) out_ += *node.enhanced_port0 ? " port0=enhanced" : " port0=base";
    refer("info", node.info);
    refer("switchinfo", node.switch_info);
    if (names_.has(node)) out_ += text("  # \"{}\"", names_.of(node));
    out_ += '\n';
  }

  void write_port(const Node& node, const Port& port) {
    out_ += text("  port {}", port.number);
    if (port.unanswered) out_ += " to=?";
    if (port.far != nullptr && is_first_end(node, port))
      out_ += text(" to={:#018x}:{}", port.far_guid, port.far_number);
    if (port.guid != 0) out_ += " guid=" + relative(port.guid, node.guid);
    if (port.lid) out_ += text(" lid={}", *port.lid);
    if (port.lmc) out_ += text(" lmc={}", *port.lmc);
    if (!port.rate.empty()) out_ += " link=" + port.rate.word();
    if (port.state >= kStateNames.size())
      out_ += text(" state={}", port.state);
    else if (port.state != 0)
      out_.append(" state=").append(kStateNames[port.state]);
    if (port.external_number != 0) out_ += text(" external={}", port.external_number);
    refer("info", port.info);
    if (port.far != nullptr) out_ += text("  # \"{}\"[{}]", names_.of(*port.far), port.far_number);
    out_ += '\n';
  }

  void refer(std::string_view key, BlockId id) {
    if (id == 0) return;
    out_ += text(" {}={:08x}", key, id);
    used_.insert(id);
  }

  void write_block(BlockId id, const Block& block) {
    out_ += text("block {:08x}", id);
    for (std::size_t index = 0; index < block.size(); ++index)
      out_ += text("{}{:02x}", index % sizeof(std::uint64_t) == 0 ? " " : "", block[index]);
    out_ += '\n';
  }

  const Names& names_;
  std::string out_;
  std::set<BlockId> used_;
};

}  // namespace

std::string write_snapshot(const Fabric& fabric, const Names& names) { return Writer(names).write(fabric); }

}  // namespace weft::fabric
