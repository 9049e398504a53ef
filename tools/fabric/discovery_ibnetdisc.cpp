#include <infiniband/ibnetdisc.h>
#include <infiniband/mad.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>

#include "base/descriptor.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "fabric/discovery.hpp"
#include "fabric/formats.hpp"
#include "files.hpp"

namespace weft::fabric {
namespace {

using Scan = std::unique_ptr<ibnd_fabric_t, decltype(&ibnd_destroy_fabric)>;

constexpr unsigned kLinkUp = 5;
constexpr unsigned kFdr10 = 0x1;
constexpr unsigned kHasExtendedSpeeds = 0x4000, kHasCapabilityMask2 = 0x8000, kHasExtendedSpeeds2 = 0x0800;

/// One attribute. Each field that the model names is taken out of it, so that like ports share what remains.
class Attribute {
 public:
  explicit Attribute(const std::uint8_t* bytes) { std::memcpy(rest_.data(), bytes, rest_.size()); }

  [[nodiscard]] bool answered() const { return rest_ != Block{}; }
  [[nodiscard]] const Block& rest() const { return rest_; }
  unsigned peek(MAD_FIELDS field) { return mad_get_field(rest_.data(), 0, field); }

  unsigned take(MAD_FIELDS field) {
    const unsigned value = peek(field);
    mad_set_field(rest_.data(), 0, field, 0);
    return value;
  }

  std::uint64_t take64(MAD_FIELDS field) {
    const std::uint64_t value = mad_get_field64(rest_.data(), 0, field);
    mad_set_field64(rest_.data(), 0, field, 0);
    return value;
  }

 private:
  alignas(std::uint64_t) Block rest_{};
};

/// `capabilities` is the PortInfo of the port itself, or of port 0 on a switch.
unsigned extended_speed(Attribute capabilities, Attribute& info) {
  const unsigned mask = capabilities.peek(IB_PORT_CAPMASK_F);
  if ((mask & kHasExtendedSpeeds) == 0) return 0;
  // LinkSpeedExtActive2, bits 449 and 450, which older libibmad has no name for.
  const unsigned second = info.rest()[56] & 0x60U;
  if (second != 0 && (mask & kHasCapabilityMask2) != 0 &&
      (capabilities.peek(IB_PORT_CAPMASK2_F) & kHasExtendedSpeeds2) != 0)
    return second;
  return info.peek(IB_PORT_LINK_SPEED_EXT_ACTIVE_F);
}

class Converter {
 public:
  Converter(std::string_view source, bool live) : source_(source), live_(live) {}

  Fabric convert(const ibnd_fabric_t& scan) {
    std::vector<const ibnd_node_t*> found;
    for (const ibnd_node_t* node = scan.nodes; node != nullptr; node = node->next) found.push_back(node);
    // Blocks whose hashes collide are named in the order met, which must not depend on the scan.
    std::sort(found.begin(), found.end(),
              [](const auto* one, const auto* other) { return one->guid < other->guid; });
    std::vector<Node> nodes;
    nodes.reserve(found.size());
    for (const ibnd_node_t* node : found) nodes.push_back(convert(*node));
    return {source_, std::move(nodes), Fabric::Ends::kBoth, std::move(blocks_)};
  }

 private:
  [[nodiscard]] Kind kind_of(const ibnd_node_t& node) const {
    if (node.type == IB_NODE_SWITCH) return Kind::kSwitch;
    if (node.type == IB_NODE_CA) return Kind::kAdapter;
    if (node.type == IB_NODE_ROUTER) return Kind::kRouter;
    malformed(source_, 0, text("node {:#018x} has the unknown type {}", node.guid, node.type));
  }

  Node convert(const ibnd_node_t& from) {
    Attribute info(from.info);
    Node node{.guid = from.guid,
              .kind = kind_of(from),
              .port_count = static_cast<std::uint8_t>(from.numports),
              .description = {from.nodedesc, strnlen(from.nodedesc, IB_SMP_DATA_SIZE)},
              .vendor = info.take(IB_NODE_VENDORID_F),
              .device = static_cast<std::uint16_t>(info.take(IB_NODE_DEVID_F)),
              .system_guid = info.take64(IB_NODE_SYSTEM_GUID_F)};
    const Guid entry_guid = info.take64(IB_NODE_PORT_GUID_F);
    info.take64(IB_NODE_GUID_F);
    // The local port is where the scan came in, which says nothing about the node.
    for (const MAD_FIELDS field : {IB_NODE_TYPE_F, IB_NODE_NPORTS_F, IB_NODE_LOCAL_PORT_F}) info.take(field);
    node.info = intern(info.rest());

    const bool is_switch = node.kind == Kind::kSwitch;
    if (Attribute switch_info(from.switchinfo); is_switch && switch_info.answered()) {
      node.enhanced_port0 = switch_info.take(IB_SW_ENHANCED_PORT0_F) != 0;
      node.switch_info = intern(switch_info.rest());
    }
    for (int number = is_switch ? 0 : 1; number <= from.numports; ++number) {
      if (from.ports[number] != nullptr)
        node.ports.push_back(convert(from, *from.ports[number]));
      else if (is_switch)  // Every port of a switch is asked.
        node.ports.push_back({.number = static_cast<std::uint8_t>(number), .unanswered = number != 0});
    }
    if (is_switch) node.ports.front().guid = entry_guid;
    return node;
  }

  Port convert(const ibnd_node_t& node, const ibnd_port_t& from) {
    const bool has_address = node.type != IB_NODE_SWITCH || from.portnum == 0;
    Port port{.number = static_cast<std::uint8_t>(from.portnum),
              .external_number = static_cast<std::uint8_t>(from.ext_portnum),
              .guid = has_address ? from.guid : 0};
    if (from.remoteport != nullptr) {
      port.far_guid = from.remoteport->node->guid;
      port.far_number = static_cast<std::uint8_t>(from.remoteport->portnum);
    }
    Attribute info(from.info);
    if (!info.answered()) return port;

    const bool link_up = from.portnum != 0 && info.peek(IB_PORT_PHYS_STATE_F) == kLinkUp;
    port.unanswered = link_up && from.remoteport == nullptr;
    const ibnd_port_t* capabilities = has_address ? &from : node.ports[0];
    if (from.remoteport != nullptr && capabilities != nullptr) {
      const bool fdr10 = (Attribute(from.ext_info).peek(IB_MLNX_EXT_PORT_LINK_SPEED_ACTIVE_F) & kFdr10) != 0;
      port.rate = Rate::from_codes(
          info.peek(IB_PORT_LINK_WIDTH_ACTIVE_F), info.peek(IB_PORT_LINK_SPEED_ACTIVE_F),
          extended_speed(Attribute(capabilities->info), info), live_ ? std::optional(fdr10) : std::nullopt);
    }
    port.state = static_cast<std::uint8_t>(info.take(IB_PORT_STATE_F));
    if (has_address) {
      port.lid = from.base_lid;
      port.lmc = std::min(from.lmc, kMaxLmc);
    }
    for (const MAD_FIELDS field : {IB_PORT_LID_F, IB_PORT_LMC_F, IB_PORT_LOCAL_PORT_F}) info.take(field);
    // A secret, and snapshots are meant to be shared.
    info.take64(IB_PORT_MKEY_F);
    port.info = intern(info.rest());
    return port;
  }

  /// Names a block by its contents, so that a change to one port leaves the other lines of a snapshot alone.
  BlockId intern(const Block& block) {
    std::uint64_t hash = 0;
    for (const std::uint8_t byte : block) hash = mix(hash, byte + 1U);
    for (auto id = static_cast<BlockId>(hash);; ++id)
      if (id != 0 && blocks_.try_emplace(id, block).first->second == block) return id;
  }

  std::string_view source_;
  bool live_;
  Blocks blocks_;
};

}  // namespace

Fabric discover(const ScanOptions& options) {
  ibnd_config_t config{
      .timeout_ms = options.timeout_ms, .flags = IBND_CONFIG_MLX_EPI, .mkey = options.management_key};
  std::string adapter = options.adapter;
  const Scan scan(
      ibnd_discover_fabric(adapter.empty() ? nullptr : adapter.data(), options.port, nullptr, &config),
      ibnd_destroy_fabric);
  if (!scan || scan->nodes == nullptr)
    refuse(
        EIO,
        "cannot scan the fabric: that needs an InfiniBand port that is up, the ib_umad module, and access to "
        "/dev/infiniband/umad* (usually root's); --load-cache reads a file instead");
  return Converter("the live fabric", true).convert(*scan);
}

Fabric read_binary_cache(std::string_view source, std::string_view bytes) {
  check_binary_cache(source, bytes);
  // The library takes only a path. This one holds the bytes that were checked, even if they came from a pipe.
  const Descriptor copy(memfd_create("cache", MFD_CLOEXEC), "memfd_create");
  write_all(copy.get(), bytes, "a copy of the binary cache");
  const Scan scan(ibnd_load_fabric(text("/proc/self/fd/{}", copy.get()).c_str(), 0), ibnd_destroy_fabric);
  if (!scan) malformed(source, 0, "the binary cache refers to a node or port that it does not hold");
  return Converter(source, false).convert(*scan);
}

}  // namespace weft::fabric
